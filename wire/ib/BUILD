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
        "fields.h",
        "info.h",
        "messages.h",
        "path_record.h",
        "status.h",
    ],
    deps = [
        "//base",
        "//capabilities",
    ],
)

portcap_library(
    name = "ip_header",
    srcs = ["ip_header.cc"],
    hdrs = ["ip_header.h"],
    deps = ["//addr"],
)

portcap_test(
    name = "messages_test",
    srcs = ["messages_test.cc"],
    deps = [
        ":ib",
        "//base:testing",
    ],
)
