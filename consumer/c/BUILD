load("//bazel:rules.bzl", "portcap_binary", "portcap_library")

package(default_visibility = ["//visibility:public"])

# It reads librdmacm's structs, but calls none of its functions.
portcap_library(
    name = "c",
    srcs = [
        "boundary.cc",
        "events.cc",
        "port_of.cc",
        "ports.cc",
    ],
    hdrs = [
        "boundary.h",
        "port_of.h",
        "portcap.h",
    ],
    deps = [
        "//consumer",
        "//consumer:fit",
    ],
    alwayslink = True,
)

# For programs that are not built with Bazel.
portcap_binary(
    name = "libportcap.so",
    features = ["-supports_start_end_lib"],
    linkopts = [
        "-fuse-ld=bfd",  # gold exports what libfmt imports, whatever the script says.
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-soname,libportcap.so",
        "-Wl,-z,defs",
        "-Wl,-z,nodelete",  # Its threads may outlive a dlclose.
    ],
    linkshared = True,
    deps = [
        "exports.lds",
        ":c",
    ],
)

portcap_binary(
    name = "portcap_test",
    testonly = True,
    srcs = [
        "cost_test.cc",
        "portcap_test.cc",
    ],
    deps = [
        ":c",
        "//base:testing",
        "@rdmacm",
    ],
)

sh_test(
    name = "c_test",
    size = "small",
    srcs = ["c_test.sh"],
    data = [
        "portcap.h",
        ":libportcap.so",
        ":portcap_test",
        "//tools:portcap",
    ],
)
