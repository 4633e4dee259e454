load("//bazel:rules.bzl", "portcap_binary", "portcap_library", "portcap_test")

package(default_visibility = ["//tools:__subpackages__"])

portcap_library(
    name = "child",
    testonly = True,
    hdrs = ["child.h"],
    visibility = ["//tests:__subpackages__"],
)

portcap_library(
    name = "fixture",
    testonly = True,
    srcs = ["fixture.cc"],
    hdrs = ["fixture.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":child",
        "//base:json",
        "//base:testing",
        "//base/process",
        "//consumer",
    ],
)

# Runs as root in a fresh lab guest, with PORTCAP naming the portcap binary.
portcap_test(
    name = "lab_test",
    size = "medium",
    srcs = glob(["*_test.cc"]),
    data = [
        ":rdmacm_peer",
        "//tests/bench/connections:bench",
    ],
    tags = ["manual"],
    deps = [
        ":fixture",
        "//tests/consumer:meeting",
        "//tests/guarantees:suite",
    ],
)

portcap_binary(
    name = "rdmacm_peer",
    testonly = True,
    srcs = ["rdmacm_peer.cc"],
    deps = [
        "//tools/commands/ping:protocol",
        "@portcap_ibverbs",
        "@portcap_rdmacm",
    ],
)
