load("//bazel:rules.bzl", "portcap_library")

package(default_visibility = [
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

# Tested against tshark, in //tests/wire.
portcap_library(
    name = "capture",
    srcs = ["capture.cc"],
    hdrs = ["capture.h"],
    deps = [
        "//fabric:tap",
        "//wire:packets",
    ],
)
