load("//bazel:rules.bzl", "portcap_library")

package(default_visibility = [
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

portcap_library(
    name = "console",
    srcs = [
        "console.cc",
        "table.cc",
    ],
    hdrs = [
        "console.h",
        "table.h",
    ],
    deps = ["//base:json"],
)

portcap_library(
    name = "words",
    hdrs = [
        "severity.h",
        "version.h",
        "words.h",
    ],
    deps = ["//base"],
)

portcap_library(
    name = "reach",
    srcs = ["reach.cc"],
    hdrs = ["reach.h"],
    deps = [
        "//addr",
        "//capabilities:without_cm",
    ],
)

portcap_library(
    name = "snapshot_stream",
    srcs = ["snapshot_stream.cc"],
    hdrs = ["snapshot_stream.h"],
    deps = ["//base"],
)

# What commands share. It knows no command.
portcap_library(
    name = "common",
    srcs = [
        "find_path.cc",
        "input.cc",
        "load_host.cc",
        "output.cc",
        "path_view.cc",
        "port_names.cc",
        "port_view.cc",
    ],
    hdrs = [
        "command.h",
        "find_path.h",
        "input.h",
        "load_host.h",
        "output.h",
        "path_view.h",
        "port_names.h",
        "port_view.h",
        "verdict_options.h",
    ],
    deps = [
        ":console",
        ":snapshot_stream",
        ":words",
        "//addr:lookup",
        "//addr:simulated",
        "//addr/linux",
        "//fabric/file",
    ],
)
