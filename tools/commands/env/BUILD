load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = ["//tools:__subpackages__"])

# What NCCL and UCX choose.
portcap_library(
    name = "pickers",
    srcs = ["pickers.cc"],
    hdrs = ["pickers.h"],
    deps = [
        "//addr",
        "//capabilities:without_cm",
        "//tools/common:words",
    ],
)

# What they should choose, and the settings that make them.
portcap_library(
    name = "advice",
    srcs = [
        "advice.cc",
        "choice.cc",
        "nccl.cc",
        "settings.cc",
        "single_port.cc",
        "ucx.cc",
    ],
    hdrs = [
        "advice.h",
        "choice.h",
        "library.h",
        "settings.h",
    ],
    deps = [
        ":pickers",
        "//tools/commands/doctor:facts",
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
        "//tools/commands/doctor:host_facts",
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
