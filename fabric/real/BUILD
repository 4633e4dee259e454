load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = [
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

# A fabric of one host on this machine's network. Tested over veths, in //tests/interop.
portcap_library(
    name = "real",
    srcs = [
        "burst_joiner.cc",
        "local_host.cc",
        "port_holder.cc",
        "real_network.cc",
        "roce_socket.cc",
        "socket_loop.cc",
        "tcp_listener.cc",
        "tcp_stream.cc",
    ],
    hdrs = [
        "burst_joiner.h",
        "local_host.h",
        "port_holder.h",
        "real_network.h",
        "roce_socket.h",
        "socket_loop.h",
        "tcp_listener.h",
        "tcp_stream.h",
    ],
    deps = [
        "//base/io:poller",
        "//fabric",
        "//fabric/file:hosts",
        "//wire:crc",
    ],
)

portcap_test(
    name = "real_test",
    srcs = [
        "burst_joiner_test.cc",
        "local_host_test.cc",
    ],
    deps = [
        ":real",
        "//base:testing",
        "//fabric/file",
    ],
)
