load("//bazel:rules.bzl", "portcap_binary", "portcap_library")

portcap_library(
    name = "workloads",
    srcs = [
        "chaos.cc",
        "loads.cc",
        "mistakes.cc",
        "node.cc",
    ],
    hdrs = [
        "node.h",
        "ranks.h",
        "workloads.h",
    ],
    deps = [
        "//base",
        "@portcap_ibverbs",
        "@portcap_rdmacm",
    ],
)

# An ordinary verbs program, for the tests and the benchmarks to run under sim.
portcap_binary(
    name = "workload",
    srcs = ["main.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = [":workloads"],
)
