load("//bazel:rules.bzl", "portcap_library")

package(default_visibility = [
    "//fabric/simulation:__pkg__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

portcap_library(
    name = "protocol",
    hdrs = ["protocol.h"],
)

portcap_library(
    name = "ping",
    srcs = [
        "client.cc",
        "server.cc",
    ],
    hdrs = ["ping.h"],
    deps = [
        ":protocol",
        "//consumer",
    ],
)

portcap_library(
    name = "command",
    srcs = [
        "command.cc",
        "options.cc",
    ],
    hdrs = ["command.h"],
    deps = [
        "//tools/cli:commands",
        "//tools/cli:options",
    ],
)
