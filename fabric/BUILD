load("//bazel:rules.bzl", "portcap_library", "portcap_test", "public_headers")

package(default_visibility = [
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

public_headers([
    "census.h",
    "description.h",
    "port_options.h",
])

portcap_library(
    name = "description",
    hdrs = [
        "carriers.h",
        "description.h",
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
        "//cma/ib",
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
        "chance.h",
        "host_state.h",
        "lossy_wire.h",
        "streams.h",
        "subnet_admin.h",
        "topology.h",
        "traffic.h",
        "validate.h",
    ],
    deps = [
        ":content",
        ":description",
        ":tap",
        "//cma:network",
    ],
)

portcap_library(
    name = "fabric",
    srcs = [
        "core.cc",
        "data_plane.cc",
        "direct_uplink.cc",
        "fabric.cc",
        "handles.cc",
        "runtime.cc",
    ],
    hdrs = [
        "census.h",
        "core.h",
        "data_plane.h",
        "direct_uplink.h",
        "fabric.h",
        "handles.h",
        "runtime.h",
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
    ],
)

portcap_library(
    name = "qp_table",
    srcs = ["qp_table.cc"],
    hdrs = ["qp_table.h"],
    deps = [
        "//cma:timeline",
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
    hdrs = ["port_options.h"],
)

portcap_library(
    name = "content",
    hdrs = ["content.h"],
    deps = ["//base"],
)

portcap_library(
    name = "uplink",
    hdrs = ["uplink.h"],
    deps = [
        ":content",
        ":port_options",
        ":qp_table",
        "//addr",
        "//cma/ib:messages",
    ],
)

portcap_library(
    name = "no_cancel",
    hdrs = ["no_cancel.h"],
)
