load("//bazel:rules.bzl", "portcap_library")

package(default_visibility = ["//:__subpackages__"])

# What a library needs to run threads inside someone else's program.
portcap_library(
    name = "thread",
    srcs = ["fork.cc"],
    hdrs = [
        "fork.h",
        "quiet_thread.h",
    ],
    linkopts = ["-pthread"],
    deps = ["//base"],
)
