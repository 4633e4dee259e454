load("//bazel:rules.bzl", "portcap_binary")

portcap_binary(
    name = "bench",
    srcs = [
        "contests.cc",
        "roles.cc",
    ],
    deps = [
        "//consumer/messaging",
        "//tests/bench:contest",
        "//tests/bench/connections:rig",
    ],
)
