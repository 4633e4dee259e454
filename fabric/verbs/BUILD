load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = [
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

# Others need only driver.h and calls.h. It takes libibverbs' header but must not link to it, since
# the preload library stands in for those symbols.
portcap_library(
    name = "verbs",
    srcs = [
        "adapter.cc",
        "address.cc",
        "batch.cc",
        "completion_queue.cc",
        "context.cc",
        "datagrams.cc",
        "driver.cc",
        "ece.cc",
        "engine.cc",
        "events.cc",
        "memory.cc",
        "qp.cc",
        "qp_handle.cc",
        "qp_rules.cc",
        "receive_queue.cc",
        "requester.cc",
        "responder.cc",
        "send_queue.cc",
    ],
    hdrs = [
        "adapter.h",
        "address.h",
        "batch.h",
        "calls.h",
        "completion_queue.h",
        "context.h",
        "datagrams.h",
        "driver.h",
        "engine.h",
        "events.h",
        "fifo.h",
        "frame.h",
        "limits.h",
        "lock.h",
        "memory.h",
        "objects.h",
        "qp.h",
        "qp_handle.h",
        "qp_rules.h",
        "receive_queue.h",
        "requester.h",
        "responder.h",
        "send_queue.h",
        "xrc.h",
    ],
    linkopts = ["-pthread"],
    deps = [
        "//base/thread",
        "//fabric:no_cancel",
        "//fabric:uplink",
        "//provider:interfaces",
    ],
)

portcap_test(
    name = "verbs_test",
    srcs = [
        "objects_test.cc",
        "test_end.h",
        "test_wire.h",
        "transport_test.cc",
    ],
    deps = [
        ":verbs",
        "//base:testing",
        "//fabric:wiring",
        "//fabric/file",
    ],
)
