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
        "//base:json",
        "//tools/cli:commands",
        "//tools/cli:reach",
        "//tools/cli:words",
        "//tools/env:pickers",
    ],
)

# Reads those facts, and keeps them in snapshots.
portcap_library(
    name = "subject",
    srcs = [
        "job.cc",
        "read_activity.cc",
        "read_facts.cc",
        "subject.cc",
    ],
    hdrs = [
        "job.h",
        "read_facts.h",
        "subject.h",
    ],
    deps = [
        ":rules",
        "//addr:simulated",
        "//addr:snapshot",
        "//capabilities:sources",
        "//tools/cli:commands",
    ],
)

# `doctor` and `snapshot`.
portcap_library(
    name = "command",
    srcs = [
        "command.cc",
        "snapshot_command.cc",
    ],
    hdrs = ["command.h"],
    deps = [
        ":rules",
        ":subject",
        "//addr:lookup",
        "//tools/cli:commands",
        "//tools/cli:words",
    ],
)

portcap_library(
    name = "test_subject",
    testonly = True,
    hdrs = ["test_subject.h"],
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
        ":test_subject",
        "//capabilities:fake_sysroot",
        "//tests/cli:run_portcap",
    ],
)
