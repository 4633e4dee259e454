load("//bazel:rules.bzl", "portcap_binary", "portcap_library")

portcap_library(
    name = "sockets",
    hdrs = ["sockets.h"],
    deps = ["//base"],
)

portcap_library(
    name = "writer",
    hdrs = ["writer.h"],
    deps = [
        ":sockets",
        "//consumer",
        "//tests/bench:contest",
    ],
)

portcap_binary(
    name = "bench",
    srcs = [
        "in_process.cc",
        "network.cc",
        "perftest.cc",
        "sim.cc",
    ],
    deps = [
        ":sockets",
        ":writer",
        "//addr:simulated",
        "//base/process",
        "//consumer",
        "//fabric/file",
        "//fabric/simulation",
        "//tests/bench:contest",
    ],
)
