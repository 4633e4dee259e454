load("//bazel:rules.bzl", "portcap_library")

package(default_visibility = ["//tools:__subpackages__"])

# What NCCL and UCX choose.
portcap_library(
    name = "pickers",
    srcs = ["pickers.cc"],
    hdrs = ["pickers.h"],
    deps = ["//addr"],
)

portcap_library(
    name = "command",
    srcs = [
        "command.cc",
        "options.cc",
    ],
    hdrs = ["command.h"],
    deps = [
        "//tools/cli:commands",
        "//tools/cli:options",
    ],
)
