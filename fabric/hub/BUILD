load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = [
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

portcap_library(
    name = "protocol",
    srcs = [
        "framed_socket.cc",
        "loans.cc",
        "pool.cc",
        "protocol.cc",
    ],
    hdrs = [
        "framed_socket.h",
        "loans.h",
        "pool.h",
        "protocol.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        "//base/io:poller",
        "//fabric:description",
        "//fabric:uplink",
    ],
)

portcap_library(
    name = "hub",
    srcs = [
        "client_session.cc",
        "connection_tracker.cc",
        "hub.cc",
        "ring_members.cc",
    ],
    hdrs = [
        "client_session.h",
        "connection_tracker.h",
        "hub.h",
        "hub_options.h",
        "qp_resource.h",
        "ring_members.h",
    ],
    deps = [
        ":protocol",
        "//addr:snapshot",
        "//base/thread",
        "//fabric",
    ],
)

# It goes into the preload library, so it knows nothing of the Network.
portcap_library(
    name = "attachment",
    srcs = [
        "attachment.cc",
        "channels.cc",
        "hub_client.cc",
        "id_ledger.cc",
    ],
    hdrs = [
        "attachment.h",
        "channels.h",
        "hub_client.h",
        "id_ledger.h",
    ],
    deps = [
        ":protocol",
        "//addr:host_source",
        "//addr:snapshot",
        "//base/thread",
        "//fabric:no_cancel",
        "//ucma",
        "//ucma:pointers",
    ],
)

portcap_library(
    name = "test_process",
    testonly = True,
    hdrs = [
        "test_hub.h",
        "test_process.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":attachment",
        ":hub",
        "//base:testing",
        "//fabric/file",
    ],
)

portcap_test(
    name = "hub_test",
    srcs = [
        "events_test.cc",
        "hub_test.cc",
        "limits_test.cc",
    ],
    deps = [
        ":test_process",
        "//fabric/file",
    ],
)
