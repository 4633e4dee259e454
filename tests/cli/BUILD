load("//bazel:rules.bzl", "portcap_library", "portcap_test")

portcap_library(
    name = "run_portcap",
    testonly = True,
    hdrs = ["run_portcap.h"],
    visibility = ["//tools:__subpackages__"],
    deps = [
        "//base",
        "//base:testing",
        "//base/process",
        "@portcap_json",
    ],
)

# Runs the real program. PORTCAP_SYSFS_TREES, if set, names a directory of captured trees.
portcap_test(
    name = "cli_test",
    size = "medium",
    srcs = [
        "advice_test.cc",
        "bad_input_test.cc",
        "commands_test.cc",
        "fabric_test.cc",
        "failure_test.cc",
        "ports_test.cc",
    ],
    data = [
        "//tests/compatibility:snapshot_v1.json",
        "//tools:portcap",
    ],
    deps = [
        ":run_portcap",
        "//base",
        "//capabilities/linux:fake_sysroot",
        "//tests/fuzz:target",
    ],
)
