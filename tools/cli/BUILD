load("//bazel:rules.bzl", "portcap_library")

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
        "find_path.cc",
        "input.cc",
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
        "input.h",
        "load_host.h",
        "path_view.h",
        "port_names.h",
        "port_view.h",
    ],
    deps = [
        ":console",
        ":snapshot_stream",
        ":words",
        "//addr:host_source",
        "//addr:lookup",
        "//addr:simulated",
        "//addr:snapshot",
        "//fabric/file",
    ],
)

portcap_library(
    name = "demo_command",
    srcs = ["demo_command.cc"],
    hdrs = ["demo_command.h"],
    deps = [
        ":commands",
        "//fabric/simulation",
        "//tools/ping",
    ],
)

portcap_library(
    name = "verdict_options",
    hdrs = ["verdict_options.h"],
    deps = ["//base"],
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
        ":verdict_options",
        "//tools/matrix",
        "//tools/matrix:render",
    ],
)

portcap_library(
    name = "sim_command",
    srcs = [
        "sim_command.cc",
        "traffic_view.cc",
    ],
    hdrs = [
        "sim_command.h",
        "traffic_view.h",
    ],
    deps = [
        ":commands",
        ":verdict_options",
        "//fabric/capture",
        "//tools/sim",
    ],
)

portcap_library(
    name = "syntax",
    srcs = [
        "completion.cc",
        "man_page.cc",
    ],
    hdrs = ["syntax.h"],
    deps = ["//base"],
)

# The command line, with the commands that only read. Nothing here may need libibverbs.
portcap_library(
    name = "program",
    srcs = [
        "parser.cc",
        "program.cc",
        "reading_commands.cc",
    ],
    hdrs = [
        "help.h",
        "options.h",
        "parser.h",
        "program.h",
    ],
    deps = [
        ":commands",
        ":syntax",
        "//base:descriptors",
        "//tools/compare:command",
        "//tools/decode:command",
        "//tools/doctor:command",
        "//tools/env:command",
        "//tools/watch:command",
        "@portcap_cli11",
    ],
)

portcap_library(
    name = "running_commands",
    srcs = ["running_commands.cc"],
    deps = [
        ":demo_command",
        ":matrix_command",
        ":program",
        ":sim_command",
        "//tools/ping:command",
    ],
)
