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
)

portcap_library(
    name = "hooks",
    hdrs = [
        "qp_hook.h",
        "stream.h",
    ],
    deps = ["//base"],
)

portcap_library(
    name = "octets",
    hdrs = ["octets.h"],
    deps = ["//base"],
)

portcap_library(
    name = "mpa",
    srcs = [
        "fpdu.cc",
        "mpa.cc",
    ],
    hdrs = [
        "fpdu.h",
        "mpa.h",
    ],
    deps = [
        ":hooks",
        ":octets",
        ":settings",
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
        ":mpa",
        "//cma:timeline",
    ],
)

portcap_library(
    name = "test_link",
    testonly = True,
    hdrs = ["test_link.h"],
    deps = [
        ":hooks",
        "//cma:timeline",
    ],
)

portcap_test(
    name = "iwarp_test",
    srcs = [
        "connection_test.cc",
        "mpa_test.cc",
    ],
    deps = [
        ":iwarp",
        ":test_link",
        "//base:testing",
    ],
)
