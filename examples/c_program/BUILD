load("@rules_cc//cc:defs.bzl", "cc_binary")

C99 = [
    "-std=c99",
    "-D_POSIX_C_SOURCE=200809L",
    "-Wall",
    "-Wextra",
    "-Wconversion",
    "-Wpedantic",
    "-Werror",
]

cc_binary(
    name = "ask",
    srcs = ["ask.c"],
    copts = C99,
    deps = ["//:portcap"],
)

cc_binary(
    name = "read_greeting",
    srcs = ["read_greeting.c"],
    copts = C99,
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
