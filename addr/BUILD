load("//bazel:rules.bzl", "portcap_library", "portcap_test", "public_headers")

package(default_visibility = [
    "//addr/linux:__pkg__",
    "//cma:__subpackages__",
    "//consumer:__subpackages__",
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
    "//ucma:__pkg__",
    "//wire:__subpackages__",
])

public_headers([
    "address.h",
    "host.h",
    "host_source.h",
    "lookup.h",
    "port_events.h",
    "resolve.h",
])

# A Host, and the pure function from it and a destination to a Path.
portcap_library(
    name = "addr",
    srcs = [
        "address.cc",
        "link_addresses.cc",
        "match_port.cc",
        "resolve.cc",
        "resolve_ib.cc",
        "resolve_ip.cc",
        "routing.cc",
        "source_address.cc",
    ],
    hdrs = [
        "address.h",
        "host.h",
        "link_addresses.h",
        "match_port.h",
        "resolve.h",
        "resolve_family.h",
        "routing.h",
        "source_address.h",
    ],
    deps = ["//capabilities"],
)

portcap_library(
    name = "lookup",
    srcs = ["lookup.cc"],
    hdrs = ["lookup.h"],
    deps = [":addr"],
)

portcap_library(
    name = "tcp",
    srcs = ["tcp.cc"],
    hdrs = ["tcp.h"],
    deps = [":addr"],
)

portcap_library(
    name = "simulated",
    hdrs = ["simulated.h"],
)

portcap_library(
    name = "host_source",
    srcs = [
        "host_feed.cc",
        "host_source.cc",
        "port_events.cc",
    ],
    hdrs = [
        "host_feed.h",
        "host_source.h",
        "port_events.h",
    ],
    deps = [
        ":addr",
        "//base/thread",
    ],
)

portcap_library(
    name = "snapshot",
    srcs = ["snapshot.cc"],
    hdrs = ["snapshot.h"],
    deps = [
        ":addr",
        "//capabilities:describe",
    ],
)

portcap_library(
    name = "memory_lock",
    hdrs = ["memory_lock.h"],
    deps = ["//capabilities:describe"],
)

portcap_library(
    name = "test_host",
    testonly = True,
    hdrs = ["test_host.h"],
    deps = [":addr"],
)

[portcap_test(
    name = name + "_test",
    srcs = [name + "_test.cc"],
    deps = [
        library,
        ":test_host",
        "//base:testing",
    ],
) for name, library in [
    ("address", ":lookup"),
    ("port_events", "//addr/linux"),
    ("resolve", ":lookup"),
    ("snapshot", ":snapshot"),
]]
