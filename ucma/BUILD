load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = [
    "//consumer:__pkg__",
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

# The interface, and typed commands over it.
portcap_library(
    name = "ucma",
    srcs = ["cm_id.cc"],
    hdrs = [
        "channel.h",
        "cm_event.h",
        "cm_id.h",
    ],
    deps = ["//base"],
)

portcap_library(
    name = "kernel_channel",
    srcs = ["kernel_channel.cc"],
    hdrs = ["kernel_channel.h"],
    deps = [":ucma"],
)

portcap_library(
    name = "scripted_channel",
    testonly = True,
    hdrs = ["scripted_channel.h"],
    deps = [":ucma"],
)

portcap_test(
    name = "cm_id_test",
    srcs = ["cm_id_test.cc"],
    deps = [
        ":kernel_channel",
        ":scripted_channel",
        "//base:testing",
    ],
)
