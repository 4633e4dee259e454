load("//bazel:rules.bzl", "portcap_library", "portcap_test", "public_headers")

package(default_visibility = [
    "//consumer:__pkg__",
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

public_headers(["cm_event.h"])

# The interface, and typed commands over it.
portcap_library(
    name = "ucma",
    srcs = [
        "cm_id.cc",
        "port_query.cc",
    ],
    hdrs = [
        "channel.h",
        "cm_event.h",
        "cm_id.h",
        "port_query.h",
    ],
    deps = [
        "//capabilities",
        "//cma:event_type",
    ],
)

# The same commands, answered by our own connection manager.
portcap_library(
    name = "server",
    srcs = [
        "abi.cc",
        "commands.cc",
        "server.cc",
    ],
    hdrs = [
        "abi.h",
        "newer_abi.h",
        "server.h",
        "slots.h",
    ],
    deps = [
        ":pointers",
        ":ucma",
        "//cma",
    ],
)

portcap_library(
    name = "pointers",
    hdrs = ["pointers.h"],
    deps = [":ucma"],
)

portcap_library(
    name = "kernel_channel",
    srcs = ["kernel_channel.cc"],
    hdrs = ["kernel_channel.h"],
    deps = [
        ":pointers",
        ":ucma",
        "//addr:simulated",
        "//addr/linux",
    ],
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

portcap_test(
    name = "server_test",
    srcs = ["server_test.cc"],
    deps = [
        ":kernel_channel",
        ":server",
        "//cma:test_context",
    ],
)
