load("//bazel:rules.bzl", "portcap_binary")

portcap_binary(
    name = "pipe",
    srcs = ["pipe.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//:portcap"],
)
