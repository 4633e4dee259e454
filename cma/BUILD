load("//bazel:rules.bzl", "portcap_library")

package(default_visibility = [
    "//cma:__subpackages__",
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
    "//ucma:__pkg__",
])

# What both handshakes stand on.
portcap_library(
    name = "timeline",
    srcs = [
        "refusal.cc",
        "timeline.cc",
    ],
    hdrs = [
        "refusal.h",
        "timeline.h",
    ],
    deps = ["//base"],
)

portcap_library(
    name = "settings",
    hdrs = [
        "quirks.h",
        "settings.h",
    ],
    deps = [
        "//base",
        "//cma/iwarp:settings",
    ],
)
