load("//bazel:rules.bzl", "portcap_binary", "portcap_library", "public_headers")

package(default_visibility = ["//:__subpackages__"])

public_headers([
    "messenger.h",
    "portcap.h",
])

# It reads librdmacm's structs, but calls none of its functions.
portcap_library(
    name = "c",
    srcs = [
        "boundary.cc",
        "events.cc",
        "messenger.cc",
        "port_of.cc",
        "ports.cc",
        "session.cc",
    ],
    hdrs = [
        "boundary.h",
        "handles.h",
        "messenger.h",
        "port_of.h",
        "portcap.h",
    ],
    deps = [
        "//consumer",
        "//consumer:fit",
        "//consumer/messaging",
    ],
)

portcap_binary(
    name = "portcap_test",
    testonly = True,
    srcs = [
        "cost_test.cc",
        "messenger_test.cc",
        "portcap_test.cc",
    ],
    deps = [
        ":c",
        "//base:testing",
        "@portcap_rdmacm",
    ],
)

sh_test(
    name = "c_test",
    size = "small",
    srcs = ["c_test.sh"],
    data = [
        ":portcap_test",
        "//tools:portcap",
    ],
)
