load("//bazel:rules.bzl", "portcap_library", "portcap_test", "public_headers")

package(default_visibility = [
    "//addr:__subpackages__",
    "//capabilities/linux:__pkg__",
    "//cma:__subpackages__",
    "//consumer:__subpackages__",
    "//fabric:__subpackages__",
    "//provider:__pkg__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
    "//ucma:__pkg__",
    "//wire:__subpackages__",
])

public_headers([
    "caps.h",
    "events.h",
    "identifiers.h",
    "link.h",
    "port.h",
])

# The table and its helpers. No I/O.
portcap_library(
    name = "capabilities",
    srcs = [
        "classify.cc",
        "diff.cc",
        "drivers.cc",
        "events.cc",
        "identifiers.cc",
        "link.cc",
        "port.cc",
    ],
    hdrs = [
        "caps.h",
        "classify.h",
        "diff.h",
        "drivers.h",
        "events.h",
        "identifiers.h",
        "link.h",
        "port.h",
    ],
    deps = ["//base"],
)

portcap_library(
    name = "without_cm",
    hdrs = ["without_cm.h"],
    deps = [":capabilities"],
)

portcap_library(
    name = "describe",
    srcs = ["describe.cc"],
    hdrs = ["describe.h"],
    deps = [
        ":capabilities",
        "//base:json",
    ],
)

portcap_test(
    name = "port_test",
    srcs = [
        "diff_test.cc",
        "port_test.cc",
    ],
    deps = [":capabilities"],
)

portcap_test(
    name = "classify_test",
    srcs = ["classify_test.cc"],
    deps = [":capabilities"],
)
