load("//bazel:rules.bzl", "portcap_binary")

portcap_binary(
    name = "epoll_server",
    srcs = ["epoll_server.cc"],
    deps = ["//:portcap"],
)
