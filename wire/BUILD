load("//bazel:rules.bzl", "portcap_library")

package(default_visibility = ["//:__subpackages__"])

portcap_library(
    name = "octets",
    hdrs = ["octets.h"],
    deps = ["//base"],
)

portcap_library(
    name = "fields",
    hdrs = ["fields.h"],
    deps = ["//capabilities"],
)

portcap_library(
    name = "crc",
    srcs = [
        "crc.cc",
        "icrc.cc",
    ],
    hdrs = [
        "crc.h",
        "icrc.h",
    ],
    deps = [
        ":fields",
        "//addr",
        "@portcap_isal",
    ],
)

# Whole frames, from Ethernet or the LRH up. Tested against tshark, in //tests/wire.
portcap_library(
    name = "packets",
    srcs = ["packets.cc"],
    hdrs = ["packets.h"],
    deps = [
        ":crc",
        ":octets",
        "//addr",
        "//wire/ib",
    ],
)
