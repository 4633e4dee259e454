load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = [
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

portcap_library(
    name = "hash",
    srcs = ["hash.cc"],
    hdrs = ["hash.h"],
    copts = ["-O3"],  # It reads every payload twice, and is a third faster so.
    deps = [
        "//base",
        "@portcap_xxhash",
    ],
)

# Others need only driver.h and calls.h. It takes libibverbs' header but must not link to it, since
# the preload library stands in for those symbols.
portcap_library(
    name = "verbs",
    srcs = [
        "adapter.cc",
        "address.cc",
        "batch.cc",
        "checker.cc",
        "completion_queue.cc",
        "context.cc",
        "driver.cc",
        "driver_table.cc",
        "ece.cc",
        "egress.cc",
        "engine.cc",
        "events.cc",
        "imports.cc",
        "keys.cc",
        "memory.cc",
        "multicast.cc",
        "pages.cc",
        "post_delay.cc",
        "qp.cc",
        "qp_checks.cc",
        "qp_handle.cc",
        "qp_rules.cc",
        "receive_queue.cc",
        "send_queue.cc",
        "windows.cc",
    ],
    hdrs = [
        "adapter.h",
        "address.h",
        "batch.h",
        "calls.h",
        "checker.h",
        "completion_queue.h",
        "context.h",
        "driver.h",
        "driver_table.h",
        "egress.h",
        "engine.h",
        "events.h",
        "keys.h",
        "limits.h",
        "lock.h",
        "memory.h",
        "objects.h",
        "pages.h",
        "post_delay.h",
        "qp.h",
        "qp_checks.h",
        "qp_handle.h",
        "qp_rules.h",
        "receive_queue.h",
        "send_queue.h",
        "unmap_log.h",
        "windows.h",
        "xrc.h",
    ],
    linkopts = ["-pthread"],
    deps = [
        ":hash",
        "//base/thread",
        "//fabric:no_cancel",
        "//fabric:uplink",
        "//fabric/transport",
        "//provider:interfaces",
    ],
)

portcap_library(
    name = "test_wire",
    testonly = True,
    srcs = ["test_wire.cc"],
    hdrs = [
        "test_end.h",
        "test_wire.h",
    ],
    deps = [
        ":verbs",
        "//base:testing",
        "//fabric",
        "//fabric/file",
    ],
)

portcap_test(
    name = "verbs_test",
    srcs = [
        "iwarp_test.cc",
        "memory_test.cc",
        "objects_test.cc",
        "reliable_test.cc",
        "unreliable_test.cc",
    ],
    deps = [":test_wire"],
)
