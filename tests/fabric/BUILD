load("//bazel:rules.bzl", "portcap_library", "portcap_test")

portcap_library(
    name = "program",
    testonly = True,
    srcs = ["program.cc"],
    hdrs = ["program.h"],
    deps = [
        "//fabric",
        "//ucma",
    ],
)

portcap_test(
    name = "fabric_test",
    srcs = [
        "fabric_test.cc",
        "streams_test.cc",
        "wiring_test.cc",
    ],
    deps = [
        ":program",
        "//base:testing",
        "//fabric:wiring",
        "//fabric/file",
    ],
)

portcap_library(
    name = "soak",
    testonly = True,
    srcs = [
        "soak_plan.cc",
        "soak_play.cc",
        "soak_rules.cc",
    ],
    hdrs = ["soak.h"],
    deps = [
        ":program",
        "//fabric:wiring",
    ],
)

portcap_test(
    name = "data_soak_test",
    srcs = ["data_soak_test.cc"],
    deps = ["//fabric/verbs:test_wire"],
)

# PORTCAP_SEED and PORTCAP_RUNS, if set, give the first seed and the number of runs.
portcap_test(
    name = "soak_test",
    srcs = ["soak_test.cc"],
    deps = [
        ":soak",
        "//base:testing",
        "//fabric/file",
    ],
)
