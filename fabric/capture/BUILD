load("//bazel:rules.bzl", "portcap_library")

package(default_visibility = [
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

# Tested against tshark, in //tests/wire.
portcap_library(
    name = "capture",
    srcs = [
        "capture.cc",
        "packets.cc",
    ],
    hdrs = [
        "capture.h",
        "packets.h",
    ],
    deps = [
        "//addr",
        "//base",
        "//cma/iwarp:octets",
        "//fabric:tap",
    ],
)
