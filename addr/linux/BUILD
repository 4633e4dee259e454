load("//bazel:rules.bzl", "portcap_library")

package(default_visibility = [
    "//addr:__pkg__",
    "//cma:__subpackages__",
    "//consumer:__subpackages__",
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
    "//ucma:__pkg__",
])

# Reads a Host from the running system, and follows its changes.
portcap_library(
    name = "linux",
    srcs = [
        "host_monitor.cc",
        "lazy_resolver.cc",
        "live_host.cc",
        "read_ip_config.cc",
        "read_system.cc",
    ],
    hdrs = [
        "host_monitor.h",
        "lazy_resolver.h",
        "live_host.h",
        "read_ip_config.h",
        "read_system.h",
    ],
    deps = [
        "//addr:host_source",
        "//addr:snapshot",
        "//base:descriptors",
        "//capabilities/linux",
    ],
)
