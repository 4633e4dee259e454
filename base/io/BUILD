load("//bazel:rules.bzl", "portcap_library")

package(default_visibility = ["//:__subpackages__"])

portcap_library(
    name = "line_stream",
    srcs = ["line_stream.cc"],
    hdrs = ["line_stream.h"],
    deps = ["//base"],
)

portcap_library(
    name = "poller",
    srcs = ["poller.cc"],
    hdrs = ["poller.h"],
    deps = ["//base"],
)

portcap_library(
    name = "timer_queue",
    srcs = ["timer_queue.cc"],
    hdrs = ["timer_queue.h"],
    deps = ["//base"],
)
