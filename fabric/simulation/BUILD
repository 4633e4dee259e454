load("//bazel:rules.bzl", "portcap_library", "portcap_test", "public_headers")

package(default_visibility = [
    "//:__pkg__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

public_headers([
    "fabric_test.h",
    "own_verbs.h",
    "simulation.h",
])

portcap_library(
    name = "simulation",
    srcs = ["simulation.cc"],
    hdrs = ["simulation.h"],
    deps = [
        "//consumer",
        "//fabric",
        "//fabric/verbs",
    ],
)

portcap_library(
    name = "fabric_test",
    testonly = True,
    hdrs = [
        "fabric_test.h",
        "own_verbs.h",
    ],
    deps = [
        ":simulation",
        "//base:testing",
        "//fabric/file",
    ],
)

portcap_test(
    name = "simulation_test",
    srcs = ["simulation_test.cc"],
    deps = [
        ":fabric_test",
        "//tools/commands/ping",
    ],
)
