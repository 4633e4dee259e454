load("//bazel:rules.bzl", "portcap_library", "portcap_test")

# For the software fabric and for the lab.
portcap_library(
    name = "meeting",
    testonly = True,
    srcs = [
        "meeting.cc",
        "sabotage.cc",
    ],
    hdrs = ["meeting.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//base:testing",
        "//consumer",
        "//tools/lab:process",
    ],
)

portcap_library(
    name = "fixture",
    testonly = True,
    hdrs = ["fixture.h"],
    deps = [
        ":meeting",
        "//fabric/simulation:fabric_test",
    ],
)

portcap_test(
    name = "library_test",
    size = "medium",
    srcs = glob(["*_test.cc"]),
    deps = [":fixture"],
)
