load("//bazel:rules.bzl", "portcap_library", "portcap_test")

# Optimized, since it runs on an emulated CPU.
portcap_library(
    name = "harness",
    testonly = True,
    srcs = glob(
        ["*.cc"],
        exclude = ["*_test.cc"],
    ),
    hdrs = glob(["*.h"]),
    copts = ["-O2"],
    deps = [
        "//cma:settings",
        "//fabric",
        "//tests/lab:fixture",
        "//ucma:kernel_channel",
        "@portcap_ibverbs",
    ],
)

# Runs as root in a fresh lab guest, from the top of the source tree.
portcap_test(
    name = "differential_test",
    size = "medium",
    srcs = ["differential_test.cc"],
    copts = ["-O2"],  # Its copies of inline functions are the ones that get linked.
    data = glob(["scripts/*.txt"]),
    tags = ["manual"],
    deps = [":harness"],
)
