load("//bazel:rules.bzl", "portcap_library", "portcap_test", "public_headers")

package(default_visibility = [
    "//cma:__pkg__",
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
])

public_headers(["settings.h"])

portcap_library(
    name = "settings",
    hdrs = ["settings.h"],
    deps = ["//wire/iwarp:parameters"],
)

portcap_library(
    name = "hooks",
    hdrs = [
        "qp_hook.h",
        "stream.h",
    ],
    deps = [
        "//base",
        "//wire/iwarp:parameters",
    ],
)

portcap_library(
    name = "iwarp",
    srcs = [
        "connection.cc",
        "negotiation.cc",
    ],
    hdrs = [
        "connection.h",
        "negotiation.h",
    ],
    deps = [
        ":hooks",
        ":settings",
        "//base/io:timer_queue",
        "//wire/iwarp",
    ],
)

portcap_library(
    name = "test_link",
    testonly = True,
    hdrs = ["test_link.h"],
    deps = [
        ":hooks",
        "//base/io:timer_queue",
    ],
)

portcap_test(
    name = "iwarp_test",
    srcs = [
        "connection_test.cc",
        "negotiation_test.cc",
    ],
    deps = [
        ":iwarp",
        ":test_link",
        "//base:testing",
    ],
)
