load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = ["//tools:__subpackages__"])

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
        "words.h",
    ],
    deps = ["//base"],
)

portcap_library(
    name = "reach",
    srcs = ["reach.cc"],
    hdrs = ["reach.h"],
    deps = ["//addr"],
)

portcap_library(
    name = "snapshot_stream",
    srcs = ["snapshot_stream.cc"],
    hdrs = ["snapshot_stream.h"],
    visibility = [
        "//tests/fuzz:__pkg__",
        "//tools:__subpackages__",
    ],
    deps = ["//base"],
)

portcap_library(
    name = "commands",
    srcs = [
        "demo_command.cc",
        "find_path.cc",
        "load_host.cc",
        "path_view.cc",
        "port_names.cc",
        "port_view.cc",
        "ports_command.cc",
        "route_command.cc",
    ],
    hdrs = [
        "commands.h",
        "find_path.h",
        "load_host.h",
        "path_view.h",
        "port_names.h",
        "port_view.h",
    ],
    deps = [
        ":console",
        ":snapshot_stream",
        ":words",
        "//addr:simulated",
        "//addr:snapshot",
        "//fabric/file",
        "//fabric/simulation",
        "//tools/ping",
    ],
)

portcap_library(
    name = "matrix_command",
    srcs = [
        "matrix_command.cc",
        "matrix_run.cc",
    ],
    hdrs = [
        "matrix_command.h",
        "matrix_run.h",
    ],
    deps = [
        ":commands",
        "//tools/matrix",
        "//tools/matrix:render",
    ],
)

portcap_library(
    name = "sim_command",
    srcs = ["sim_command.cc"],
    hdrs = ["sim_command.h"],
    deps = [
        ":commands",
        "//fabric/capture",
        "//tools/sim",
    ],
)

portcap_library(
    name = "command_line",
    srcs = [
        "command_line.cc",
        "operator_options.cc",
    ],
    hdrs = [
        "command_line.h",
        "help.h",
        "options.h",
    ],
    deps = [
        ":commands",
        ":matrix_command",
        ":sim_command",
        "//tools/compare:command",
        "//tools/decode:command",
        "//tools/doctor:command",
        "//tools/env:command",
        "//tools/ping:command",
        "//tools/watch:command",
        "@cli11",
    ],
)
