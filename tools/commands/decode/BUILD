load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = ["//tools:__subpackages__"])

# From a line to a LogMatch, and from that to its Meaning.
portcap_library(
    name = "decode",
    srcs = [
        "arguments.cc",
        "async_match.cc",
        "async_rows.cc",
        "call_match.cc",
        "call_rows.cc",
        "call_topic_rows.cc",
        "cm_event_match.cc",
        "completion_match.cc",
        "completion_rows.cc",
        "efa_rows.cc",
        "event_rows.cc",
        "kernel_rows.cc",
        "library_rows.cc",
        "log_match.cc",
        "meanings.cc",
        "message_match.cc",
        "pattern.cc",
        "reports.cc",
        "tokens.cc",
        "vague_rows.cc",
    ],
    hdrs = [
        "arguments.h",
        "log_match.h",
        "matchers.h",
        "meanings.h",
        "pattern.h",
        "reports.h",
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
    srcs = [
        "decode_test.cc",
        "lines_test.cc",
        "reports_test.cc",
    ],
    deps = [
        ":decode",
        "//base:testing",
        "@portcap_ibverbs",
    ],
)
