load("@rules_cc//cc:defs.bzl", "cc_binary")

cc_binary(
    name = "read_greeting",
    srcs = ["read_greeting.c"],
    copts = [
        "-std=c99",
        "-D_POSIX_C_SOURCE=200809L",
        "-Wall",
        "-Wextra",
        "-Wconversion",
        "-Wpedantic",
        "-Werror",
    ],
    deps = [
        "//:portcap",
        "@portcap_rdmacm",
    ],
)

sh_test(
    name = "read_greeting_test",
    size = "small",
    srcs = ["read_greeting_test.sh"],
    data = [
        ":read_greeting",
        "//tools:portcap",
    ],
)
