load("//bazel:rules.bzl", "portcap_library", "portcap_test")

portcap_library(
    name = "peers",
    testonly = True,
    srcs = ["peers.cc"],
    hdrs = ["peers.h"],
    deps = ["//tests/sim:fixture"],
)

# Other people's software under `portcap sim`, as a user other than root.
portcap_test(
    name = "ecosystem_test",
    size = "medium",
    srcs = [
        "libibverbs_test.cc",
        "middleware_test.cc",
    ],
    data = glob(["programs/*.c"]) + [
        "//fabric/preload:libportcap_sim.so",
        "//tools:portcap",
    ],
    # The sandbox has no second user to become.
    tags = ["no-sandbox"],
    deps = [
        ":peers",
        "//fabric/preload:unknown_verbs",
    ],
)
