load("//bazel:rules.bzl", "portcap_binary")

# `table` and `table-640` run in a lab guest with no device, and `helper` under `portcap sim`.
portcap_binary(
    name = "bench",
    srcs = [
        "helper.cc",
        "table.cc",
    ],
    deps = [
        "//base/process",
        "//consumer/c",
        "//tests/bench:contest",
    ],
)
