load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = ["//tools:__subpackages__"])

# What NCCL and UCX choose.
portcap_library(
    name = "pickers",
    srcs = ["pickers.cc"],
    hdrs = ["pickers.h"],
    deps = ["//addr"],
)

# What they should choose, and the settings that make them.
portcap_library(
    name = "advice",
    srcs = [
        "advice.cc",
        "choice.cc",
    ],
    hdrs = [
        "advice.h",
        "choice.h",
        "library.h",
    ],
    deps = [
        ":pickers",
        "//tools/common",
        "//tools/common:reach",
    ],
)

portcap_library(
    name = "command",
    srcs = ["command.cc"],
    hdrs = ["command.h"],
    deps = [
        ":advice",
        "//tools/common",
    ],
)

portcap_test(
    name = "env_test",
    srcs = ["env_test.cc"],
    deps = [
        ":advice",
        "//addr:test_host",
        "//base:testing",
    ],
)
