load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = ["//tools:__subpackages__"])

# From a line to a LogMatch, and from that to its Meaning.
portcap_library(
    name = "decode",
    srcs = [
        "call_rows.cc",
        "completion_rows.cc",
        "event_rows.cc",
        "log_match.cc",
        "meanings.cc",
        "tokens.cc",
    ],
    hdrs = [
        "log_match.h",
        "meanings.h",
        "rows.h",
        "tokens.h",
        "transport.h",
    ],
    visibility = [
        "//tests/fuzz:__pkg__",
        "//tools:__subpackages__",
    ],
    deps = [
        "//cma:event_type",
        "//tools/common:words",
        "//wire/ib",
    ],
)

portcap_library(
    name = "command",
    srcs = ["command.cc"],
    hdrs = ["command.h"],
    deps = [
        ":decode",
        "//tools/common",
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
