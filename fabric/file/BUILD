load("//bazel:embed.bzl", "embedded_text")
load("//bazel:rules.bzl", "portcap_library", "portcap_test", "public_headers")

public_headers(["file.h"])

exports_files(
    ["builtin.toml"],
    visibility = ["//tests/fuzz:__pkg__"],
)

embedded_text(
    name = "builtin_text",
    src = "builtin.toml",
    constant = "kBuiltinText",
)

# TOML as a tree that knows its lines, and the values that its leaves hold.
portcap_library(
    name = "node",
    srcs = [
        "node.cc",
        "toml.cc",
        "values.cc",
    ],
    hdrs = [
        "node.h",
        "toml.h",
        "values.h",
    ],
    deps = [
        "//addr",
        "@portcap_toml",
    ],
)

portcap_library(
    name = "hosts",
    srcs = [
        "host_builder.cc",
        "read_device.cc",
        "read_host.cc",
        "read_network.cc",
        "read_port.cc",
        "snapshot_host.cc",
        "wiring.cc",
    ],
    hdrs = [
        "host_builder.h",
        "read_device.h",
        "read_host.h",
        "read_network.h",
        "read_port.h",
        "snapshot_host.h",
        "wiring.h",
    ],
    visibility = ["//fabric/real:__pkg__"],
    deps = [
        ":node",
        "//addr:memory_lock",
        "//addr:snapshot",
        "//fabric:description",
    ],
)

portcap_library(
    name = "cluster",
    srcs = ["cluster.cc"],
    hdrs = ["cluster.h"],
    deps = [":node"],
)

portcap_library(
    name = "file",
    srcs = ["file.cc"],
    hdrs = ["file.h"],
    visibility = [
        "//:__pkg__",
        "//cma:__subpackages__",
        "//fabric:__subpackages__",
        "//tests:__subpackages__",
        "//tools:__subpackages__",
        "//ucma:__pkg__",
    ],
    deps = [
        ":builtin_text",
        ":cluster",
        ":hosts",
        "//fabric:description",
    ],
)

portcap_test(
    name = "file_test",
    srcs = [
        "file_test.cc",
        "refusal_test.cc",
    ],
    data = [
        "//:docs/fabric-files.md",
        "//tests/compatibility:fabric_v1.toml",
        "//tests/compatibility:snapshot_v1.json",
    ],
    deps = [
        ":file",
        "//addr:snapshot",
        "//addr:test_host",
        "//base:testing",
        "//fabric:wiring",
    ],
)
