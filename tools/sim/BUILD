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
        "split_devices.cc",
        "stage.cc",
    ],
    hdrs = [
        "children.h",
        "pair.h",
        "split_devices.h",
        "stage.h",
    ],
    deps = [
        ":preload_library",
        "//addr:simulated",
        "//addr:snapshot",
        "//fabric/hub",
        "//fabric/hub:attachment",
        "//fabric/preload:directory",
        "//tools/lab:exec_list",
        "//tools/lab:server_watch",
    ],
)
