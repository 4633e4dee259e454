load("//bazel:rules.bzl", "portcap_library", "portcap_test")

portcap_library(
    name = "consumer",
    srcs = [
        "connect.cc",
        "connection.cc",
        "environment.cc",
        "explain.cc",
        "handshake.cc",
        "listener.cc",
        "queue_pair.cc",
    ],
    hdrs = [
        "connect.h",
        "connection.h",
        "environment.h",
        "explain.h",
        "handshake.h",
        "listener.h",
        "queue_pair.h",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//addr:host_source",
        "//addr:lookup",
        "//capabilities:verbs_probe",
        "//provider:ibverbs_provider",
        "//ucma:kernel_channel",
    ],
)

portcap_test(
    name = "connect_test",
    srcs = ["connect_test.cc"],
    deps = [
        ":consumer",
        "//addr:test_host",
        "//base:testing",
        "//ucma:scripted_channel",
    ],
)
