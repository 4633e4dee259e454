load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//bazel:rules.bzl", "portcap_binary", "portcap_library")

# Programs on librdmacm alone, which run.sh runs on our stack and on the kernel's.
portcap_library(
    name = "peer",
    testonly = True,
    hdrs = ["peer.h"],
    deps = [
        "@portcap_ibverbs",
        "@portcap_rdmacm",
    ],
)

[portcap_binary(
    name = name,
    testonly = True,
    srcs = [name + ".cc"],
    deps = [":peer"],
) for name in [
    "endings",
    "nvme_host",
]]

# Each is preloaded into one of other people's programs, to remove a race of that program's own.
[cc_binary(
    name = name + ".so",
    testonly = True,
    srcs = [name + ".c"],
    linkshared = True,
) for name in [
    "keep_event_channel",
    "late_second_call",
]]
