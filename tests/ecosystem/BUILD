load("//bazel:rules.bzl", "portcap_library", "portcap_test")

portcap_library(
    name = "peers",
    testonly = True,
    srcs = [
        "jobs.cc",
        "peers.cc",
    ],
    hdrs = [
        "jobs.h",
        "peers.h",
    ],
    deps = ["//tests/sim:fixture"],
)

# Other people's software under `portcap sim`, as a user other than root.
portcap_test(
    name = "ecosystem_test",
    size = "medium",
    srcs = [
        "env_test.cc",
        "libibverbs_test.cc",
        "middleware_test.cc",
        "mpi_test.cc",
        "programs_test.cc",
    ],
    data = glob(["programs/*"]) + [
        "//fabric/preload:libportcap_sim.so",
        "//tests/sim:deny_unshare",
        "//tools:portcap",
    ],
    shard_count = 2,
    # The sandbox has no second user to become.
    tags = ["no-sandbox"],
    deps = [
        ":peers",
        "//fabric/preload:unknown_verbs",
    ],
)
