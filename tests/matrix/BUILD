load("//bazel:rules.bzl", "portcap_binary", "portcap_test")

portcap_binary(
    name = "private_data_peer",
    testonly = True,
    srcs = ["private_data_peer.cc"],
    deps = ["@portcap_rdmacm"],
)

# Boots guests from the user's cache, so tools/test runs it outside Bazel's sandbox.
portcap_test(
    name = "guest_test",
    srcs = ["guest_test.cc"],
    data = [":private_data_peer"],
    tags = ["manual"],
    deps = [
        "//base:testing",
        "//tools/lab",
        "@portcap_json",
    ],
)
