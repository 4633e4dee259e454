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

cc_binary(
    name = "late_second_call.so",
    testonly = True,
    srcs = ["late_second_call.c"],
    linkshared = True,
)
