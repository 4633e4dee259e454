load("//bazel:rules.bzl", "portcap_library", "portcap_test", "public_headers")

public_headers([
    "buffer.h",
    "buffer_pool.h",
    "connect.h",
    "connection.h",
    "datagram.h",
    "environment.h",
    "exposure.h",
    "fit.h",
    "listener.h",
    "messenger.h",
    "options.h",
    "poll_group.h",
    "remote_memory.h",
    "session.h",
    "work_request.h",
])

portcap_library(
    name = "fit",
    srcs = ["fit.cc"],
    hdrs = ["fit.h"],
    visibility = ["//:__subpackages__"],
    deps = [
        "//addr",
        "//provider:interfaces",
    ],
)

# The parts refer to each other, so they are one library. c/ and messaging/ are packages of their own.
SOURCES = glob(
    ["**/*.cc"],
    exclude = [
        "**/*_test.cc",
        "fit.cc",
    ],
)

filegroup(
    name = "sources",
    srcs = SOURCES,
    visibility = ["//tests/consumer:__pkg__"],
)

portcap_library(
    name = "consumer",
    srcs = SOURCES,
    hdrs = glob(
        ["**/*.h"],
        exclude = ["fit.h"],
    ),
    hot_srcs = ["data/work_tracker.cc"],
    visibility = ["//:__subpackages__"],
    deps = [
        ":fit",
        "//addr:lookup",
        "//addr:tcp",
        "//addr/linux",
        "//base:netlink",
        "//base/io:line_stream",
        "//base/io:poller",
        "//base/io:timer_queue",
        "//base/thread:thread_pool",
        "//base/thread:timer_thread",
        "//capabilities/linux:verbs_probe",
        "//provider:ibverbs_provider",
        "//ucma:kernel_channel",
        "//wire/iwarp:mpa_keys",
    ],
)

portcap_test(
    name = "consumer_test",
    srcs = glob(["**/*_test.cc"]),
    deps = [
        ":consumer",
        "//addr:test_host",
        "//base:testing",
        "//ucma:scripted_channel",
    ],
)
