load("//bazel:rules.bzl", "portcap_binary")

# run.sh runs it.
portcap_binary(
    name = "traffic",
    testonly = True,
    srcs = ["traffic.cc"],
    copts = ["-O2"],
    deps = [
        "//base:testing",
        "//consumer/messaging",
    ],
)
