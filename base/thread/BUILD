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

portcap_library(
    name = "thread_pool",
    srcs = ["thread_pool.cc"],
    hdrs = [
        "async_call.h",
        "thread_pool.h",
    ],
    deps = [":thread"],
)

portcap_library(
    name = "timer_thread",
    srcs = ["timer_thread.cc"],
    hdrs = ["timer_thread.h"],
    deps = [":thread"],
)
