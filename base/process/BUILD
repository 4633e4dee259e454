load("//bazel:rules.bzl", "portcap_library")

package(default_visibility = [
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

portcap_library(
    name = "process",
    srcs = [
        "interrupt.cc",
        "process.cc",
        "spawn.cc",
    ],
    hdrs = [
        "interrupt.h",
        "process.h",
        "spawn.h",
    ],
    deps = ["//base"],
)
