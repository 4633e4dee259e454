load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = [
    "//cma:__subpackages__",
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
    "//ucma:__pkg__",
])

portcap_library(
    name = "ib",
    srcs = [
        "agent.cc",
        "connection.cc",
        "id.cc",
        "listeners.cc",
        "qp_attributes.cc",
        "receive.cc",
        "route.cc",
    ],
    hdrs = [
        "agent.h",
        "agent_state.h",
        "connection.h",
        "listeners.h",
        "route.h",
        "state.h",
    ],
    deps = [
        "//base/io:timer_queue",
        "//wire/ib",
    ],
)

portcap_library(
    name = "two_agents",
    testonly = True,
    hdrs = ["two_agents.h"],
    visibility = ["//tests/fuzz:__pkg__"],
    deps = [
        ":ib",
        "//base:testing",
    ],
)

portcap_test(
    name = "ib_test",
    srcs = [
        "agent_test.cc",
        "paths_test.cc",
        "transitions_test.cc",
    ],
    deps = [":two_agents"],
)
