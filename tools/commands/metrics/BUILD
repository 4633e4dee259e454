load("//bazel:rules.bzl", "portcap_library")

package(default_visibility = ["//tools:__subpackages__"])

portcap_library(
    name = "command",
    srcs = ["command.cc"],
    hdrs = ["command.h"],
    deps = [
        "//tools/commands/doctor:command",
        "//tools/common",
        "//tools/hardware",
    ],
)
