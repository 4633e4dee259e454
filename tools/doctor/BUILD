load("//bazel:rules.bzl", "portcap_library")

package(default_visibility = ["//tools:__subpackages__"])

portcap_library(
    name = "command",
    srcs = [
        "command.cc",
        "options.cc",
        "snapshot_command.cc",
    ],
    hdrs = ["command.h"],
    deps = [
        "//addr:snapshot",
        "//tools/cli:commands",
        "//tools/cli:options",
    ],
)
