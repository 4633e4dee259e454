load("//bazel:rules.bzl", "portcap_library", "portcap_test", "public_headers")

package(default_visibility = [
    "//consumer:__pkg__",
    "//examples:__subpackages__",
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

public_headers([
    "ibverbs_provider.h",
    "interfaces.h",
    "load.h",
    "provider.h",
])

# All that a provider needs. It links to nothing.
portcap_library(
    name = "interfaces",
    hdrs = [
        "interfaces.h",
        "provider.h",
    ],
)

# For callers: loading a provider, and owned objects made through one.
portcap_library(
    name = "provider",
    srcs = [
        "domain.cc",
        "load.cc",
        "registrable_memory.cc",
    ],
    hdrs = [
        "domain.h",
        "load.h",
        "registrable_memory.h",
    ],
    deps = [
        ":interfaces",
        "//capabilities",
        "@portcap_ibverbs",
    ],
)

portcap_library(
    name = "ibverbs_provider",
    srcs = ["ibverbs_provider.cc"],
    hdrs = ["ibverbs_provider.h"],
    deps = [
        ":provider",
        "//base/thread",
    ],
)

portcap_test(
    name = "provider_test",
    srcs = ["provider_test.cc"],
    data = ["//examples/counting_provider:libcounting_provider.so"],
    deps = [
        ":ibverbs_provider",
        "//base:testing",
        "//examples/counting_provider:call_counts",
    ],
)

portcap_test(
    name = "fork_test",
    srcs = ["fork_test.cc"],
    deps = [":ibverbs_provider"],
)

portcap_test(
    name = "registrable_memory_test",
    srcs = ["registrable_memory_test.cc"],
    deps = [":provider"],
)
