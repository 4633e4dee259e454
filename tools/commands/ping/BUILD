load("//bazel:rules.bzl", "portcap_library", "portcap_test")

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
    name = "manual",
    srcs = [
        "control_channel.cc",
        "diagnose.cc",
        "gids.cc",
        "manual_client.cc",
        "manual_server.cc",
        "messages.cc",
        "pair_test_run.cc",
        "plan.cc",
        "token.cc",
        "view.cc",
        "wired_qp.cc",
    ],
    hdrs = [
        "choices.h",
        "control_channel.h",
        "diagnose.h",
        "failure.h",
        "gids.h",
        "manual.h",
        "messages.h",
        "pair_test_run.h",
        "plan.h",
        "token.h",
        "view.h",
        "wired_qp.h",
    ],
    deps = [
        ":ping",
        "//base/io:line_stream",
        "//capabilities:describe",
        "//provider",
        "//tools/common",
        "//wire/iwarp:mpa_keys",
        "@portcap_nettle",
    ],
)

portcap_library(
    name = "command",
    srcs = [
        "command.cc",
        "manual_command.cc",
    ],
    hdrs = [
        "command.h",
        "manual_command.h",
    ],
    deps = [
        ":manual",
        "//tools/common",
    ],
)

portcap_library(
    name = "test_hosts",
    testonly = True,
    hdrs = ["test_hosts.h"],
    deps = [
        ":manual",
        "//base:testing",
        "//fabric/file",
        "//fabric/simulation",
    ],
)

portcap_test(
    name = "manual_test",
    srcs = [
        "command_test.cc",
        "manual_test.cc",
        "peer_test.cc",
    ],
    data = ["//tools:portcap"],
    deps = [
        ":test_hosts",
        "//base/process",
        "//tests/cli:run_portcap",
    ],
)
