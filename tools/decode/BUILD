load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = ["//tools:__subpackages__"])

# From a line to a Clue, and from that to its Meaning.
portcap_library(
    name = "decode",
    srcs = [
        "call_rows.cc",
        "clue.cc",
        "completion_rows.cc",
        "event_rows.cc",
        "meanings.cc",
        "sentence.cc",
    ],
    hdrs = [
        "clue.h",
        "meanings.h",
        "rows.h",
        "sentence.h",
        "transport.h",
    ],
    visibility = [
        "//tests/fuzz:__pkg__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//cma:event_type",
        "//cma/ib:messages",
        "//tools/cli:words",
    ],
)

portcap_library(
    name = "command",
    srcs = ["command.cc"],
    hdrs = ["command.h"],
    deps = [
        ":decode",
        "//tools/cli:commands",
    ],
)

portcap_test(
    name = "decode_test",
    srcs = ["decode_test.cc"],
    deps = [
        ":decode",
        "//base:testing",
        "@portcap_ibverbs",
    ],
)
