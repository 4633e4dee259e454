load("//bazel:rules.bzl", "portcap_binary", "portcap_library", "portcap_test")

portcap_library(
    name = "target",
    testonly = True,
    srcs = [
        "mutator.cc",
        "target.cc",
    ],
    hdrs = [
        "mutator.h",
        "settle.h",
        "target.h",
    ],
    visibility = ["//tests/cli:__pkg__"],
    deps = [
        "//base",
        "//base/io:timer_queue",
    ],
)

portcap_library(
    name = "hosts",
    testonly = True,
    srcs = ["hosts.cc"],
    hdrs = ["hosts.h"],
    deps = [
        ":target",
        "//addr:snapshot",
    ],
)

portcap_library(
    name = "conversations",
    testonly = True,
    srcs = ["conversations.cc"],
    hdrs = ["conversations.h"],
    deps = [
        "//addr",
        "//ucma",
        "//wire:octets",
    ],
)

# From each target's name to what it runs.
TARGETS = {
    "decode": ["//tools/commands/decode"],
    "fabric_file": [
        ":hosts",
        "//base:testing",
        "//fabric",
        "//fabric/file",
    ],
    "mad": ["//cma/ib:two_agents"],
    "mpa": [
        "//cma/iwarp",
        "//cma/iwarp:test_link",
    ],
    "packets": [
        "//fabric/real",
        "//fabric/verbs:test_wire",
    ],
    "rings": ["//fabric/link"],
    "session": [
        "//tests/messaging:frames",
        "//tests/messaging:stepped_hosts",
    ],
    "sim_socket": [
        ":conversations",
        "//base:testing",
        "//fabric/file",
        "//fabric/hub",
    ],
    "snapshot": [
        ":hosts",
        "//addr:test_host",
        "//tools/common:snapshot_stream",
    ],
    "sysfs": [
        ":hosts",
        "//addr/linux",
        "//capabilities/linux:fake_sysroot",
    ],
    "ucma": [
        ":conversations",
        "//cma:test_context",
        "//ucma:server",
    ],
}

[portcap_library(
    name = name,
    testonly = True,
    srcs = [name + ".cc"],
    deps = deps + [":target"],
    alwayslink = True,
) for name, deps in TARGETS.items()]

portcap_test(
    name = "property_test",
    srcs = ["property_test.cc"],
    data = glob(["finds/**"]) + [
        "//fabric/file:builtin.toml",
        "//tests/compatibility:fabric_v1.toml",
        "//tests/compatibility:snapshot_v1.json",
    ],
    deps = TARGETS.keys() + [
        ":target",
        "//base:testing",
    ],
)

portcap_library(
    name = "libfuzzer",
    testonly = True,
    srcs = ["libfuzzer.cc"],
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [":target"],
    alwayslink = True,
)

# These need --config=fuzz. tools/fuzz builds and runs them.
[portcap_binary(
    name = name + "_fuzzer",
    testonly = True,
    tags = ["manual"],
    deps = [
        name,
        ":libfuzzer",
    ],
) for name in TARGETS]
