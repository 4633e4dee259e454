load("//bazel:rules.bzl", "portcap_test")

# Runs as root in a fresh lab guest, from the top of the source tree.
portcap_test(
    name = "differential_test",
    size = "medium",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    data = glob(["scripts/*.txt"]),
    tags = ["manual"],
    deps = [
        "//cma:settings",
        "//fabric",
        "//tests/lab:fixture",
        "//ucma:kernel_channel",
        "@ibverbs",
    ],
)
