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
    ],
    hdrs = [
        "children.h",
        "pair.h",
        "sim_run.h",
        "split_devices.h",
    ],
    deps = [
        ":preload_library",
        "//addr:simulated",
        "//addr:snapshot",
        "//addr/linux",
        "//base/process",
        "//fabric/hub",
        "//fabric/hub:attachment",
        "//fabric/preload:directory",
        "//fabric/real",
        "//tools/lab:server_watch",
    ],
)

portcap_library(
    name = "command",
    srcs = [
        "command.cc",
        "findings.cc",
        "traffic_view.cc",
    ],
    hdrs = [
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
