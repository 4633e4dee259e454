load("//bazel:rules.bzl", "portcap_library", "portcap_test", "public_headers")

package(default_visibility = ["//:__subpackages__"])

public_headers(["parameters.h"])

portcap_library(
    name = "parameters",
    hdrs = ["parameters.h"],
)

portcap_library(
    name = "mpa_keys",
    hdrs = ["mpa_keys.h"],
)

# It computes no CRC, so that the preload library can use it without ISA-L.
portcap_library(
    name = "ddp",
    srcs = ["ddp.cc"],
    hdrs = ["ddp.h"],
    deps = [
        "//wire:fields",
        "//wire:octets",
    ],
)

# MPA's frames and CRCs, and the FPDUs of a handshake.
portcap_library(
    name = "iwarp",
    srcs = [
        "fpdu.cc",
        "mpa.cc",
        "mpa_crc.cc",
    ],
    hdrs = [
        "fpdu.h",
        "mpa.h",
        "mpa_crc.h",
    ],
    deps = [
        ":ddp",
        ":mpa_keys",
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
