load("//bazel:rules.bzl", "portcap_library")

# With `main`. Each folder below makes a program of it and its own suites.
portcap_library(
    name = "contest",
    srcs = [
        "contest.cc",
        "main.cc",
    ],
    hdrs = ["contest.h"],
    visibility = [":__subpackages__"],
    deps = ["//base"],
)
