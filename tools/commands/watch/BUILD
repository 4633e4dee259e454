load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = ["//tools:__subpackages__"])

portcap_library(
    name = "command",
    srcs = [
        "command.cc",
        "report.cc",
    ],
    hdrs = [
        "command.h",
        "report.h",
    ],
    deps = [
        "//addr:host_source",
        "//base/process",
        "//tools/common",
        "//tools/common:words",
    ],
)

# Runs the real program under `portcap sim`.
portcap_test(
    name = "watch_test",
    srcs = ["watch_test.cc"],
    data = ["//tools:portcap"],
    deps = [
        "//base:testing",
        "//base/process",
        "@portcap_json",
    ],
)
