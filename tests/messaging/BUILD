load("//bazel:rules.bzl", "portcap_library", "portcap_test")

portcap_library(
    name = "frames",
    testonly = True,
    hdrs = ["frames.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//consumer/messaging",
        "//wire:octets",
    ],
)

portcap_library(
    name = "stepped_hosts",
    testonly = True,
    srcs = ["stepped_hosts.cc"],
    hdrs = ["stepped_hosts.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//base:testing",
        "//consumer/messaging",
        "//fabric",
        "//fabric/file",
        "//fabric/verbs",
    ],
)

portcap_test(
    name = "messaging_test",
    size = "medium",
    srcs = [
        "fixture.h",
        "protocol_test.cc",
        "rails_test.cc",
        "session_test.cc",
    ],
    deps = [
        ":frames",
        ":stepped_hosts",
        "//fabric/simulation:fabric_test",
        "//tests/consumer:imitated_dmabuf",
        "//tests/consumer:meeting",
    ],
)

portcap_test(
    name = "fault_test",
    size = "medium",
    srcs = [
        "fault_test.cc",
        "player.cc",
        "player.h",
    ],
    deps = [":stepped_hosts"],
)
