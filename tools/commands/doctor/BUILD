load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = ["//tools:__subpackages__"])

# What doctor, env and others know of a host besides its ports and routes.
portcap_library(
    name = "facts",
    srcs = ["facts.cc"],
    hdrs = ["facts.h"],
    deps = [
        "//addr",
        "//addr:memory_lock",
        "//base:json",
        "//tools/common:words",
        "//tools/hardware",
    ],
)

# From a host and further facts to findings. No I/O.
portcap_library(
    name = "rules",
    srcs = [
        "access_rules.cc",
        "activity_rules.cc",
        "address_rules.cc",
        "card_rules.cc",
        "counter_rules.cc",
        "diagnose.cc",
        "expectation_rules.cc",
        "gpu_rules.cc",
        "merge.cc",
        "port_rules.cc",
        "qos_rules.cc",
        "rail_rules.cc",
        "route_rules.cc",
        "transport_rules.cc",
        "variable_rules.cc",
    ],
    hdrs = [
        "counters.h",
        "diagnose.h",
        "expectation.h",
        "finding.h",
        "rules.h",
    ],
    deps = [
        ":facts",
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
        "read_settings.cc",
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
        "//tools/hardware:read",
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
    hdrs = [
        "run_doctor.h",
        "test_facts.h",
        "test_node.h",
    ],
    deps = [
        ":rules",
        "//addr:snapshot",
        "//addr:test_host",
        "//base:testing",
        "//tests/cli:run_portcap",
    ],
)

# PORTCAP_SYSFS_TREES, if set, names a directory of captured trees.
portcap_test(
    name = "doctor_test",
    srcs = [
        "command_test.cc",
        "field_test.cc",
        "node_test.cc",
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
