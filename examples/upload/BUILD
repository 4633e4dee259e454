load("//bazel:rules.bzl", "portcap_binary")

portcap_binary(
    name = "upload",
    srcs = ["upload.cc"],
    visibility = ["//tests:__subpackages__"],
    deps = ["//:portcap"],
)
