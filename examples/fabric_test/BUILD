load("//bazel:rules.bzl", "portcap_test")

portcap_test(
    name = "fabric_test",
    srcs = ["fabric_test.cc"],
    deps = ["//:portcap"],
)
