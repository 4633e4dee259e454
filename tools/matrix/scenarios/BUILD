load("//bazel:rules.bzl", "portcap_library")

# What runs inside a cell.
portcap_library(
    name = "scenarios",
    srcs = [
        "call.cc",
        "hollow_provider.cc",
        "kernel_oracle.cc",
        "stage.cc",
    ] + glob(["*_roles.cc"]),
    hdrs = [
        "call.h",
        "hollow_provider.h",
        "kernel_oracle.h",
        "roles.h",
        "stage.h",
    ],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//addr:snapshot",
        "//consumer",
        "//tools/lab:process",
        "//tools/ping",
    ],
)
