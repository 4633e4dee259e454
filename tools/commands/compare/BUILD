load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = ["//tools:__subpackages__"])

# Pure functions of the hosts.
portcap_library(
    name = "compare",
    srcs = [
        "changes.cc",
        "differences.cc",
        "findings.cc",
        "host_checks.cc",
        "host_list.cc",
        "infiniband_checks.cc",
        "ip_profile.cc",
        "leaves.cc",
        "networks.cc",
        "port_checks.cc",
        "profile.cc",
        "report.cc",
        "route_checks.cc",
        "subnet_checks.cc",
        "variable_checks.cc",
    ],
    hdrs = [
        "changes.h",
        "checks.h",
        "differences.h",
        "findings.h",
        "host_list.h",
        "ip_profile.h",
        "leaves.h",
        "named_snapshot.h",
        "networks.h",
        "profile.h",
        "report.h",
    ],
    deps = [
        "//tools/commands/doctor:rules",
        "//tools/commands/env:pickers",
        "//tools/common",
        "//tools/common:reach",
        "//tools/hardware",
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

portcap_library(
    name = "test_hosts",
    testonly = True,
    hdrs = ["test_hosts.h"],
    deps = [
        ":compare",
        "//addr:test_host",
        "//base:testing",
    ],
)

portcap_test(
    name = "compare_test",
    srcs = [
        "changes_test.cc",
        "compare_test.cc",
        "conflicts_test.cc",
        "input_test.cc",
    ],
    deps = [
        ":test_hosts",
        "//addr:snapshot",
        "@portcap_json",
    ],
)
