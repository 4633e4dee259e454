load("//bazel:rules.bzl", "portcap_test")

# Runs the real program. PORTCAP_SYSFS_TREES, if set, names a directory of captured trees.
portcap_test(
    name = "cli_test",
    srcs = [
        "commands_test.cc",
        "ports_test.cc",
        "run_portcap.h",
    ],
    data = [
        "snapshot_v1.json",
        "//tools:portcap",
    ],
    deps = [
        "//base",
        "//base:testing",
        "//capabilities:fake_sysroot",
        "//tools/lab:process",
        "@json",
    ],
)
