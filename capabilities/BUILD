load("//bazel:rules.bzl", "portcap_library", "portcap_test", "public_headers")

package(default_visibility = [
    "//addr:__pkg__",
    "//cma:__subpackages__",
    "//consumer:__subpackages__",
    "//fabric:__subpackages__",
    "//provider:__pkg__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
    "//ucma:__pkg__",
])

public_headers([
    "caps.h",
    "events.h",
    "identifiers.h",
    "link.h",
    "port.h",
])

# The table and its helpers. No I/O.
portcap_library(
    name = "capabilities",
    srcs = [
        "classify.cc",
        "diff.cc",
        "drivers.cc",
        "events.cc",
        "identifiers.cc",
        "link.cc",
        "port.cc",
    ],
    hdrs = [
        "caps.h",
        "classify.h",
        "diff.h",
        "drivers.h",
        "events.h",
        "identifiers.h",
        "link.h",
        "port.h",
    ],
    deps = ["//base"],
)

portcap_library(
    name = "describe",
    srcs = ["describe.cc"],
    hdrs = ["describe.h"],
    deps = [
        ":capabilities",
        "//base:json",
    ],
)

# Fills the table from nldev and sysfs, and hears when it changes.
portcap_library(
    name = "sources",
    srcs = [
        "device_reader.cc",
        "nldev.cc",
        "notifier.cc",
        "read_links.cc",
        "read_table.cc",
        "sysfs.cc",
        "sysfs_values.cc",
    ],
    hdrs = [
        "device_reader.h",
        "nldev.h",
        "notifier.h",
        "read_links.h",
        "read_table.h",
        "sysfs.h",
        "sysfs_values.h",
        "verbs_access.h",
    ],
    deps = [
        ":capabilities",
        "//base:descriptors",
        "//base:netlink",
    ],
)

# Apart from the rest, so that a program can do without libibverbs.
portcap_library(
    name = "verbs_probe",
    srcs = [
        "load_providers.cc",
        "verbs_probe.cc",
    ],
    hdrs = [
        "load_providers.h",
        "verbs_probe.h",
    ],
    deps = [
        ":sources",
        "//base/thread",
        "@portcap_ibverbs",
    ],
)

portcap_library(
    name = "fake_sysroot",
    testonly = True,
    hdrs = ["fake_sysroot.h"],
    deps = [
        "//base",
        "//base:testing",
    ],
)

portcap_test(
    name = "port_test",
    srcs = [
        "diff_test.cc",
        "port_test.cc",
    ],
    deps = [":capabilities"],
)

portcap_test(
    name = "classify_test",
    srcs = ["classify_test.cc"],
    deps = [":capabilities"],
)

portcap_test(
    name = "read_table_test",
    srcs = ["read_table_test.cc"],
    deps = [
        ":fake_sysroot",
        ":sources",
        "//base:testing",
    ],
)
