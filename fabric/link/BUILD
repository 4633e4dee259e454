load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = [
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
])

# Packets from process to process, through shared memory.
portcap_library(
    name = "link",
    srcs = [
        "doorbell.cc",
        "rings.cc",
        "route.cc",
        "shared_memory.cc",
    ],
    hdrs = [
        "doorbell.h",
        "rings.h",
        "route.h",
        "shared_memory.h",
    ],
    deps = [
        "//base/io:timer_queue",
        "//fabric:packet",
    ],
)

portcap_test(
    name = "rings_test",
    srcs = ["rings_test.cc"],
    deps = [
        ":link",
        "//base:testing",
    ],
)
