load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = [
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

# It goes into the preload library.
portcap_library(
    name = "client",
    srcs = [
        "hosts_file.cc",
        "namespaces.cc",
        "request.cc",
    ],
    hdrs = [
        "directory.h",
        "hosts_file.h",
        "link_flags.h",
        "namespaces.h",
        "request.h",
    ],
    deps = [
        "//addr",
        "//fabric:description",
    ],
)

# A Host as sysfs and netlink show it.
portcap_library(
    name = "views",
    srcs = [
        "file_tree.cc",
        "netlink_socket.cc",
        "nldev.cc",
        "rtnetlink.cc",
        "sysfs.cc",
    ],
    hdrs = [
        "file_tree.h",
        "netlink_socket.h",
        "nldev.h",
        "rtnetlink.h",
        "sysfs.h",
    ],
    deps = [
        ":client",
        "//base:netlink",
        "//base/io:poller",
        "//fabric:wiring",
        "//fabric/hub",
    ],
)

portcap_library(
    name = "isolation",
    srcs = [
        "host_network.cc",
        "isolation.cc",
        "mounts.cc",
        "neighbour_tap.cc",
        "switch.cc",
        "user_namespace.cc",
    ],
    hdrs = [
        "host_network.h",
        "isolation.h",
        "mounts.h",
        "neighbour_tap.h",
        "switch.h",
        "user_namespace.h",
    ],
    deps = [
        ":views",
        "//base/thread",
        "//capabilities/linux",
    ],
)

portcap_library(
    name = "server",
    srcs = [
        "host_server.cc",
        "host_set.cc",
    ],
    hdrs = [
        "host_server.h",
        "host_set.h",
    ],
    deps = [
        ":isolation",
        "//addr:snapshot",
    ],
)
