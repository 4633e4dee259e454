load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = [
    "//cma:__subpackages__",
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
    "//ucma:__pkg__",
])

# The wire format.
portcap_library(
    name = "messages",
    srcs = [
        "info.cc",
        "messages.cc",
    ],
    hdrs = [
        "fields.h",
        "info.h",
        "messages.h",
        "path_record.h",
        "status.h",
    ],
    visibility = ["//:__subpackages__"],
    deps = [
        "//base",
        "//capabilities",
    ],
)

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
        "connection.h",
        "listeners.h",
        "route.h",
        "state.h",
        "switchboard.h",
    ],
    deps = [
        ":messages",
        "//cma:timeline",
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
        "messages_test.cc",
        "paths_test.cc",
        "transitions_test.cc",
    ],
    deps = [":two_agents"],
)
