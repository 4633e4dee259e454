load("//bazel:rules.bzl", "portcap_binary", "portcap_library")

portcap_library(
    name = "sockets",
    hdrs = ["sockets.h"],
    deps = ["//base"],
)

portcap_binary(
    name = "bench",
    srcs = [
        "in_process.cc",
        "sim.cc",
    ],
    deps = [
        ":sockets",
        "//addr:simulated",
        "//consumer",
        "//fabric/file",
        "//fabric/simulation",
        "//tests/bench:contest",
    ],
)
