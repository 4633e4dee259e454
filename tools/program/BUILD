load("//bazel:rules.bzl", "portcap_library")

package(default_visibility = ["//tools:__subpackages__"])

exports_files([
    "main.cc",
    "static_main.cc",
])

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
        ":syntax",
        "//base:descriptors",
        "//tools/commands/compare:command",
        "//tools/commands/decode:command",
        "//tools/commands/doctor:command",
        "//tools/commands/env:command",
        "//tools/commands/metrics:command",
        "//tools/commands/ports:command",
        "//tools/commands/route:command",
        "//tools/commands/snapshot:command",
        "//tools/commands/topo:command",
        "//tools/commands/watch:command",
        "//tools/common",
        "@portcap_cli11",
    ],
)

portcap_library(
    name = "running_commands",
    srcs = ["running_commands.cc"],
    deps = [
        ":program",
        "//tools/commands/demo:command",
        "//tools/commands/matrix:command",
        "//tools/commands/ping:command",
        "//tools/commands/sim:command",
    ],
)
