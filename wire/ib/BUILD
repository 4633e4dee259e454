load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = ["//:__subpackages__"])

# The InfiniBand CM's messages.
portcap_library(
    name = "ib",
    srcs = [
        "info.cc",
        "messages.cc",
    ],
    hdrs = [
        "datagram.h",
        "info.h",
        "messages.h",
        "path_record.h",
        "status.h",
    ],
    deps = [
        ":transport",
        "//base",
        "//capabilities",
        "//wire:fields",
    ],
)

# The transport headers, from the BTH on.
portcap_library(
    name = "transport",
    srcs = ["transport.cc"],
    hdrs = ["transport.h"],
    deps = [
        "//wire:fields",
        "//wire:octets",
    ],
)

portcap_library(
    name = "ip_header",
    srcs = ["ip_header.cc"],
    hdrs = ["ip_header.h"],
    deps = ["//addr"],
)

portcap_test(
    name = "ib_test",
    srcs = [
        "messages_test.cc",
        "transport_test.cc",
    ],
    deps = [
        ":ib",
        ":transport",
        "//base:testing",
    ],
)
