load("@rules_cc//cc:defs.bzl", "cc_library")
load("//bazel:public.bzl", "public_library")

exports_files([
    ".clang-tidy",
    "docs/doctor.md",
    "docs/fabric-files.md",
    "docs/matrix.md",
    "docs/sim.md",
])

filegroup(
    name = "public_headers",
    srcs = [
        "//addr:public_headers",
        "//base:public_headers",
        "//capabilities:public_headers",
        "//cma:public_headers",
        "//cma/iwarp:public_headers",
        "//consumer:public_headers",
        "//consumer/c:public_headers",
        "//fabric:public_headers",
        "//fabric/file:public_headers",
        "//fabric/simulation:public_headers",
        "//provider:public_headers",
        "//ucma:public_headers",
        "//wire/iwarp:public_headers",
    ],
    visibility = ["//:__subpackages__"],
)

cc_library(
    name = "headers",
    hdrs = [":public_headers"],
    include_prefix = "portcap",
)

# All that a program depends on, in C++ or in C.
public_library(
    name = "portcap",
    headers = ":headers",
    implementation = [
        "//consumer",
        "//consumer/c",
        "//consumer/messaging",
        "//fabric/file",
        "//fabric/simulation",
    ],
    visibility = ["//visibility:public"],
)
