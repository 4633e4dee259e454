load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = [
    "//consumer:__pkg__",
    "//examples:__subpackages__",
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

# The interfaces, and owned objects made through them.
portcap_library(
    name = "provider",
    srcs = ["domain.cc"],
    hdrs = [
        "domain.h",
        "provider.h",
    ],
    deps = [
        "//capabilities",
        "@ibverbs",
    ],
)

portcap_library(
    name = "ibverbs_provider",
    srcs = ["ibverbs_provider.cc"],
    hdrs = ["ibverbs_provider.h"],
    deps = [":provider"],
)
