load("//bazel:rules.bzl", "portcap_binary")

portcap_binary(
    name = "sweep",
    srcs = ["sweep.cc"],
    deps = ["//:portcap"],
)

sh_test(
    name = "sweep_test",
    size = "small",
    srcs = ["sweep_test.sh"],
    data = [
        "check.sh",
        ":sweep",
        "//tools:portcap",
    ],
)
