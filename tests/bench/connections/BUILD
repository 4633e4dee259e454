load("//bazel:rules.bzl", "portcap_binary", "portcap_library")

portcap_library(
    name = "rig",
    srcs = ["rig.cc"],
    hdrs = ["rig.h"],
    visibility = ["//tests/bench:__subpackages__"],
    deps = ["//base/process"],
)

portcap_binary(
    name = "bench",
    srcs = [
        "data_path.cc",
        "many.cc",
        "single.cc",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":rig",
        "//consumer",
        "//fabric/file",
        "//fabric/simulation",
        "//tests/bench:contest",
        "@portcap_rdmacm",
    ],
)
