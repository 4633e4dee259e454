load("//bazel:rules.bzl", "portcap_binary", "portcap_library")

package(default_visibility = [
    "//provider:__pkg__",
    "//tests:__subpackages__",
])

portcap_library(
    name = "call_counts",
    hdrs = ["call_counts.h"],
    deps = ["//provider:interfaces"],
)

portcap_binary(
    name = "libcounting_provider.so",
    srcs = ["counting_provider.cc"],
    linkshared = True,
    deps = [":call_counts"],
)
