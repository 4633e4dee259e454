load("//bazel:rules.bzl", "portcap_library")

package(default_visibility = [
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
])

# State machines with no I/O, threads or clock. Tested through the verbs, in //fabric/verbs and
# //tests/fabric, and against rxe and siw in //tests/interop.
portcap_library(
    name = "transport",
    srcs = [
        "executor.cc",
        "grh.cc",
        "iwarp_receiver.cc",
        "iwarp_sender.cc",
        "memory_cursor.cc",
        "rc_requester.cc",
        "rc_responder.cc",
        "requests.cc",
        "transport.cc",
        "unreliable.cc",
    ],
    hdrs = [
        "congestion.h",
        "executor.h",
        "fifo.h",
        "grh.h",
        "iwarp_receiver.h",
        "iwarp_sender.h",
        "memory_cursor.h",
        "qp_context.h",
        "rc_requester.h",
        "rc_responder.h",
        "requests.h",
        "transport.h",
        "unreliable.h",
        "work.h",
    ],
    deps = [
        "//base/io:timer_queue",
        "//fabric:uplink",
        "//wire/ib:transport",
        "//wire/iwarp:ddp",
    ],
)
