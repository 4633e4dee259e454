load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = ["//tools:__subpackages__"])

# Pure functions of the hosts.
portcap_library(
    name = "compare",
    srcs = [
        "checks.cc",
        "differences.cc",
        "findings.cc",
        "host_list.cc",
        "networks.cc",
    ],
    hdrs = [
        "checks.h",
        "differences.h",
        "findings.h",
        "host_list.h",
        "named_snapshot.h",
        "networks.h",
    ],
    deps = [
        "//tools/common",
        "//tools/common:reach",
    ],
)

portcap_library(
    name = "command",
    srcs = [
        "command.cc",
        "gather.cc",
        "view.cc",
    ],
    hdrs = [
        "command.h",
        "gather.h",
        "view.h",
    ],
    deps = [
        ":compare",
        "//tools/common",
    ],
)

portcap_test(
    name = "compare_test",
    srcs = ["compare_test.cc"],
    deps = [
        ":compare",
        "//addr:test_host",
        "//base:testing",
    ],
)
