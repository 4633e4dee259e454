load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = [
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

portcap_library(
    name = "protocol",
    srcs = [
        "loans.cc",
        "pipe.cc",
        "pool.cc",
        "protocol.cc",
    ],
    hdrs = [
        "loans.h",
        "pipe.h",
        "pool.h",
        "protocol.h",
    ],
    visibility = ["//visibility:private"],
    deps = [
        "//fabric:description",
        "//fabric:uplink",
    ],
)

portcap_library(
    name = "hub",
    srcs = [
        "connection_tracker.cc",
        "guest.cc",
        "hub.cc",
    ],
    hdrs = [
        "connection_tracker.h",
        "guest.h",
        "hub.h",
    ],
    deps = [
        ":protocol",
        "//addr:snapshot",
        "//base/thread",
        "//fabric",
    ],
)

# It goes into the preload library, so it knows nothing of the fabric's core.
portcap_library(
    name = "attachment",
    srcs = [
        "attachment.cc",
        "channels.cc",
        "id_ledger.cc",
        "line.cc",
    ],
    hdrs = [
        "attachment.h",
        "channels.h",
        "id_ledger.h",
        "line.h",
    ],
    deps = [
        ":protocol",
        "//addr:host_source",
        "//addr:simulated",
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
