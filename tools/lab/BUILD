load("//bazel:embed.bzl", "embedded_files")
load("//bazel:rules.bzl", "portcap_library")

package(default_visibility = [
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

portcap_library(
    name = "server_watch",
    srcs = [
        "listeners.cc",
        "process_tree.cc",
        "server_watch.cc",
    ],
    hdrs = [
        "listeners.h",
        "process_tree.h",
        "server_watch.h",
    ],
    deps = ["//capabilities/linux"],
)

portcap_library(
    name = "embedded",
    hdrs = ["embedded.h"],
)

embedded_files(
    name = "preparation_files",
    srcs = glob(
        ["files/**"],
        exclude = ["**/.clang-format"],
    ),
    function = "PreparationFiles",
    root = "tools/lab/files",
)

# Kernels, guests, and the agent that runs programs in them.
portcap_library(
    name = "lab",
    srcs = [
        "agent.cc",
        "agent_channel.cc",
        "guest.cc",
        "kernel.cc",
        "terminal_relay.cc",
        "traffic_meter.cc",
        "tsc.cc",
    ],
    hdrs = [
        "agent.h",
        "agent_channel.h",
        "guest.h",
        "kernel.h",
        "machine.h",
        "terminal_relay.h",
        "traffic_meter.h",
        "tsc.h",
    ],
    deps = [
        ":preparation_files",
        ":server_watch",
        "//addr/linux",
        "//base:json",
        "//base/io:line_stream",
        "//base/process",
        "//capabilities/linux:verbs_probe",
    ],
)
