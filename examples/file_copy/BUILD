load("//bazel:rules.bzl", "portcap_binary")

[portcap_binary(
    name = name + "_file",
    srcs = [
        name + ".cc",
        "offer.h",
    ],
    deps = ["//:portcap"],
) for name in [
    "fetch",
    "serve",
]]
