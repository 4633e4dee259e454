load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = ["//tools:__subpackages__"])

# From a host and further facts to findings. No I/O.
portcap_library(
    name = "rules",
    srcs = [
        "access_rules.cc",
        "activity_rules.cc",
        "address_rules.cc",
        "diagnose.cc",
        "facts.cc",
        "port_rules.cc",
        "route_rules.cc",
        "variable_rules.cc",
    ],
    hdrs = [
        "counters.h",
        "diagnose.h",
        "facts.h",
        "finding.h",
        "rules.h",
    ],
    deps = [
        "//addr",
        "//addr:memory_lock",
        "//base:json",
        "//tools/commands/env:pickers",
        "//tools/common",
        "//tools/common:reach",
        "//tools/common:words",
    ],
)

# Reads those facts, and keeps them in snapshots.
portcap_library(
    name = "host_facts",
    srcs = [
        "host_facts.cc",
        "job.cc",
        "read_activity.cc",
        "read_facts.cc",
    ],
    hdrs = [
        "host_facts.h",
        "job.h",
        "read_facts.h",
    ],
    deps = [
        ":rules",
        "//addr:simulated",
        "//addr:snapshot",
        "//capabilities/linux",
        "//tools/common",
    ],
)

portcap_library(
    name = "command",
    srcs = ["command.cc"],
    hdrs = ["command.h"],
    deps = [
        ":host_facts",
        ":rules",
        "//addr:lookup",
        "//tools/common",
        "//tools/common:words",
    ],
)

portcap_library(
    name = "test_facts",
    testonly = True,
    hdrs = ["test_facts.h"],
    deps = [
        ":rules",
        "//addr:snapshot",
        "//addr:test_host",
        "//base:testing",
    ],
)

# PORTCAP_SYSFS_TREES, if set, names a directory of captured trees.
portcap_test(
    name = "doctor_test",
    srcs = [
        "command_test.cc",
        "field_test.cc",
        "rules_test.cc",
    ],
    data = [
        "//:docs/doctor.md",
        "//tests/compatibility:snapshot_v1.json",
        "//tools:portcap",
    ],
    deps = [
        ":test_facts",
        "//capabilities/linux:fake_sysroot",
        "//tests/cli:run_portcap",
    ],
)
