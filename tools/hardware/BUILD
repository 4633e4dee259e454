load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = [
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

# What lies around the ports, and what each port is there for. No I/O.
portcap_library(
    name = "hardware",
    srcs = [
        "affinity.cc",
        "hardware.cc",
        "infer_roles.cc",
        "pci.cc",
        "qos.cc",
        "roles.cc",
    ],
    hdrs = [
        "affinity.h",
        "hardware.h",
        "infer_roles.h",
        "pci.h",
        "qos.h",
        "roles.h",
    ],
    deps = [
        "//addr",
        "//base:json",
        "//capabilities:without_cm",
        "//tools/common:reach",
    ],
)

portcap_library(
    name = "read",
    srcs = [
        "read_gpu_direct.cc",
        "read_pci.cc",
        "read_qos.cc",
    ],
    hdrs = ["read.h"],
    deps = [
        ":hardware",
        "//capabilities/linux",
        "//tools/common:words",
    ],
)

portcap_test(
    name = "qos_test",
    srcs = ["qos_test.cc"],
    deps = [
        ":read",
        "//base:testing",
    ],
)
