load("//bazel:rules.bzl", "portcap_binary")

portcap_binary(
    name = "portcap",
    srcs = ["main.cc"],
    visibility = ["//visibility:public"],
    deps = [
        "//base:descriptors",
        "//tools/cli:command_line",
    ],
)
