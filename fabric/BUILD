load("//bazel:rules.bzl", "portcap_library", "portcap_test", "public_headers")

package(default_visibility = [
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

public_headers([
    "description.h",
    "port_options.h",
    "census.h",
])

portcap_library(
    name = "description",
    hdrs = [
        "carriers.h",
        "description.h",
        "memory_limit.h",
    ],
    deps = [
        ":port_options",
        "//addr",
        "//cma:settings",
    ],
)

portcap_library(
    name = "tap",
    hdrs = ["tap.h"],
    deps = [
        "//addr",
        "//wire/ib",
    ],
)

# Who reaches whom, and what befalls a packet on its way. It knows of no connection manager.
portcap_library(
    name = "wiring",
    srcs = [
        "host_state.cc",
        "lossy_wire.cc",
        "streams.cc",
        "subnet_admin.cc",
        "topology.cc",
        "traffic.cc",
        "validate.cc",
    ],
    hdrs = [
        "data_stream.h",
        "host_state.h",
        "lossy_wire.h",
        "streams.h",
        "subnet_admin.h",
        "topology.h",
        "traffic.h",
        "validate.h",
    ],
    deps = [
        ":description",
        ":packet",
        ":tap",
        "//cma:network",
    ],
)

portcap_library(
    name = "fabric",
    srcs = [
        "data_plane.cc",
        "direct_uplink.cc",
        "fabric.cc",
        "forwarder.cc",
        "handles.cc",
        "network.cc",
        "network_runner.cc",
        "qp_stream.cc",
    ],
    hdrs = [
        "data_plane.h",
        "direct_uplink.h",
        "external_network.h",
        "fabric.h",
        "fault_observer.h",
        "forwarder.h",
        "handles.h",
        "network.h",
        "network_runner.h",
        "qp_stream.h",
        "census.h",
    ],
    deps = [
        ":no_cancel",
        ":qp_table",
        ":uplink",
        ":wiring",
        "//addr:host_source",
        "//base/thread",
        "//cma",
        "//ucma",
        "//ucma:server",
        "//wire/ib:transport",
        "//wire/iwarp",
    ],
)

portcap_library(
    name = "qp_table",
    srcs = ["qp_table.cc"],
    hdrs = ["qp_table.h"],
    deps = [
        "//base/io:timer_queue",
        "//cma/iwarp:hooks",
    ],
)

portcap_test(
    name = "qp_table_test",
    srcs = ["qp_table_test.cc"],
    deps = [
        ":qp_table",
        "//base:testing",
    ],
)

portcap_library(
    name = "port_options",
    hdrs = [
        "port_options.h",
        "port_tables.h",
    ],
    deps = ["//capabilities"],
)

portcap_library(
    name = "packet_buffer",
    hdrs = ["packet_buffer.h"],
    deps = ["//base"],
)

portcap_library(
    name = "packet",
    hdrs = ["packet.h"],
    deps = [
        ":packet_buffer",
        "//wire/ib",
    ],
)

portcap_library(
    name = "uplink",
    hdrs = [
        "uplink.h",
        "verbs_options.h",
    ],
    deps = [
        ":packet",
        ":port_options",
        ":qp_table",
        "//addr",
        "//fabric/link",
    ],
)

portcap_library(
    name = "no_cancel",
    hdrs = ["no_cancel.h"],
)
