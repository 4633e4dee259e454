load("//bazel:rules.bzl", "portcap_library", "portcap_test")

# The tests that every device has to pass. //tests/lab runs them on the kernel's drivers.
portcap_library(
    name = "suite",
    testonly = True,
    srcs = [
        "delivery.cc",
        "exposure.cc",
        "flush.cc",
        "groups.cc",
        "lifetime.cc",
        "memory.cc",
        "random.cc",
        "region_log.cc",
        "requests.cc",
        "sessions.cc",
        "testbed.cc",
    ],
    hdrs = [
        "region_log.h",
        "testbed.h",
    ],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//consumer/messaging",
        "//tests/consumer:meeting",
    ],
    alwayslink = True,
)

portcap_test(
    name = "guarantees_test",
    size = "medium",
    srcs = [
        "device_memory.cc",
        "drivers.cc",
        "on_fabric.cc",
        "on_fabric.h",
    ],
    shard_count = 2,
    deps = [
        ":suite",
        "//fabric/hub",
        "//fabric/hub:attachment",
        "//fabric/simulation:fabric_test",
        "//fabric/verbs",
        "//tests/consumer:imitated_dmabuf",
    ],
)
