load("//bazel:rules.bzl", "portcap_binary")

portcap_binary(
    name = "echo_client",
    srcs = ["client.cc"],
    deps = ["//:portcap"],
)

portcap_binary(
    name = "echo_server",
    srcs = ["server.cc"],
    deps = ["//:portcap"],
)
