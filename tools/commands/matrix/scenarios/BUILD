load("//bazel:rules.bzl", "portcap_library")

# What runs inside a cell.
portcap_library(
    name = "scenarios",
    srcs = [
        "call.cc",
        "context.cc",
        "hollow_provider.cc",
        "kernel_oracle.cc",
        "mpa_peer.cc",
    ] + glob(["*_roles.cc"]),
    hdrs = [
        "call.h",
        "context.h",
        "hollow_provider.h",
        "kernel_oracle.h",
        "mpa_peer.h",
        "roles.h",
    ],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//addr:snapshot",
        "//addr:tcp",
        "//base/process",
        "//consumer",
        "//tools/commands/ping",
        "//wire/iwarp",
    ],
)
