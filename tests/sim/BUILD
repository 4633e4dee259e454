load("//bazel:rules.bzl", "portcap_binary", "portcap_library", "portcap_test")

SANITIZERS = [
    "address",
    "thread",
]

[portcap_binary(
    name = "echo_" + sanitizer,
    testonly = True,
    srcs = ["echo.cc"],
    copts = ["-fsanitize=" + sanitizer],
    linkopts = ["-fsanitize=" + sanitizer],
    deps = [
        "@portcap_ibverbs",
        "@portcap_rdmacm",
    ],
) for sanitizer in SANITIZERS]

portcap_binary(
    name = "deny_unshare",
    testonly = True,
    srcs = ["deny_unshare.cc"],
    visibility = ["//tests/ecosystem:__pkg__"],
)

portcap_binary(
    name = "static_connect",
    testonly = True,
    srcs = ["static_connect.cc"],
    features = ["fully_static_link"],
)

portcap_library(
    name = "fixture",
    testonly = True,
    srcs = ["fixture.cc"],
    hdrs = ["fixture.h"],
    visibility = ["//tests/ecosystem:__pkg__"],
    deps = [
        "//addr:simulated",
        "//base:testing",
        "//base/process",
    ],
)

# Runs the real program, as a user other than root.
portcap_test(
    name = "sim_test",
    size = "medium",
    srcs = [
        "checks_test.cc",
        "command_test.cc",
        "hosts_test.cc",
        "isolation_test.cc",
        "library_test.cc",
        "load_test.cc",
        "programs_test.cc",
        "verdict_test.cc",
    ],
    data = [
        ":deny_unshare",
        ":static_connect",
        "//:docs/sim.md",
        "//fabric/preload:libportcap_sim.so",
        "//tests/sim/workload",
        "//tools:portcap",
    ] + [":echo_" + sanitizer for sanitizer in SANITIZERS],
    shard_count = 6,  # Most of its time is the programs' own sleeping.
    # The sandbox has no second user to become.
    tags = ["no-sandbox"],
    deps = [
        ":fixture",
        "//addr",
        "@portcap_ibverbs",
        "@portcap_json",
        "@portcap_rdmacm",
    ],
)
