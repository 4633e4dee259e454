load("//bazel:rules.bzl", "portcap_binary")

portcap_binary(
    name = "kv",
    srcs = ["kv.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//:portcap"],
)
