load("//bazel:rules.bzl", "portcap_library")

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
        "station.h",
    ],
    deps = [
        ":messages",
        "//cma:timeline",
    ],
)
