load("//bazel:rules.bzl", "portcap_library", "portcap_test", "public_headers")

package(default_visibility = ["//:__subpackages__"])

public_headers(["parameters.h"])

portcap_library(
    name = "parameters",
    hdrs = ["parameters.h"],
)

# MPA's frames, and the FPDUs of a handshake.
portcap_library(
    name = "iwarp",
    srcs = [
        "fpdu.cc",
        "mpa.cc",
    ],
    hdrs = [
        "fpdu.h",
        "mpa.h",
    ],
    deps = [
        ":parameters",
        "//wire:crc",
        "//wire:octets",
    ],
)

portcap_test(
    name = "mpa_test",
    srcs = ["mpa_test.cc"],
    deps = [
        ":iwarp",
        "//base:testing",
    ],
)
