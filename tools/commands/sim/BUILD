load("//bazel:embed.bzl", "embedded_library")
load("//bazel:rules.bzl", "portcap_library")

package(default_visibility = [
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

embedded_library(
    name = "preload_library",
    src = "//fabric/preload:libportcap_sim.so",
    function = "portcap::sim::PreloadLibrary",
)

portcap_library(
    name = "sim",
    srcs = [
        "children.cc",
        "pair.cc",
        "sim_run.cc",
        "split_devices.cc",
        "variables.cc",
    ],
    hdrs = [
        "children.h",
        "pair.h",
        "sim_run.h",
        "split_devices.h",
        "variables.h",
    ],
    deps = [
        ":preload_library",
        "//addr:simulated",
        "//addr/linux",
        "//base/process",
        "//fabric/host:server",
        "//fabric/hub",
        "//fabric/hub:attachment",
        "//fabric/preload:nat_table",
        "//fabric/real",
        "//tools/lab:server_watch",
    ],
)

portcap_library(
    name = "command",
    srcs = [
        "bypass.cc",
        "command.cc",
        "exec.cc",
        "findings.cc",
        "traffic_view.cc",
    ],
    hdrs = [
        "bypass.h",
        "command.h",
        "findings.h",
        "traffic_view.h",
    ],
    deps = [
        ":sim",
        "//fabric/capture",
        "//tools/common",
    ],
)
