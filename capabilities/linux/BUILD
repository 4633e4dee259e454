load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = [
    "//addr:__subpackages__",
    "//cma:__subpackages__",
    "//consumer:__subpackages__",
    "//fabric:__subpackages__",
    "//provider:__pkg__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
    "//ucma:__pkg__",
])

# Fills the table from nldev and sysfs, and hears when it changes.
portcap_library(
    name = "linux",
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
        "//base:descriptors",
        "//base:netlink",
        "//base/io:poller",
        "//capabilities",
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
        ":linux",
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
    name = "read_table_test",
    srcs = ["read_table_test.cc"],
    deps = [
        ":fake_sysroot",
        ":linux",
        "//base:testing",
    ],
)
