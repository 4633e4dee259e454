load("//bazel:rules.bzl", "portcap_library", "portcap_test", "public_headers")

package(default_visibility = [
    "//cma:__subpackages__",
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
    "//ucma:__pkg__",
])

public_headers([
    "event_type.h",
    "quirks.h",
    "settings.h",
])

portcap_library(
    name = "settings",
    hdrs = [
        "quirks.h",
        "settings.h",
    ],
    deps = [
        "//base",
        "//cma/iwarp:settings",
    ],
)

portcap_library(
    name = "event_type",
    hdrs = ["event_type.h"],
    visibility = ["//:__subpackages__"],
    deps = ["//base"],
)

portcap_library(
    name = "network",
    hdrs = ["network.h"],
    deps = [
        "//addr",
        "//cma/ib",
        "//cma/iwarp:hooks",
    ],
)

# Start at manager.h and id.h.
portcap_library(
    name = "cma",
    srcs = [
        "attach.cc",
        "handshake.cc",
        "ib_handshake.cc",
        "id.cc",
        "id_resolve.cc",
        "iwarp_handshake.cc",
        "manager.cc",
        "multicast.cc",
        "port_numbers.cc",
        "request_dispatcher.cc",
        "route.cc",
        "socket_address.cc",
    ],
    hdrs = [
        "addressing.h",
        "attach.h",
        "event.h",
        "handshake.h",
        "host_context.h",
        "id.h",
        "manager.h",
        "multicast.h",
        "port_numbers.h",
        "request_dispatcher.h",
        "route.h",
        "socket_address.h",
    ],
    deps = [
        ":event_type",
        ":network",
        ":settings",
        "//cma/iwarp",
        "//wire/ib:ip_header",
    ],
)

portcap_library(
    name = "test_context",
    testonly = True,
    hdrs = ["test_context.h"],
    deps = [
        ":cma",
        "//addr:test_host",
        "//base:testing",
        "//cma/iwarp:test_link",
    ],
)

portcap_test(
    name = "cma_test",
    srcs = [
        "manager_test.cc",
        "port_choice_test.cc",
    ],
    deps = [":test_context"],
)
