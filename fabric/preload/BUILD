load("//bazel:rules.bzl", "portcap_binary", "portcap_library")

package(default_visibility = [
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

# `portcap sim` writes it, and the library reads it.
portcap_library(
    name = "nat_table",
    srcs = ["nat_table.cc"],
    hdrs = ["nat_table.h"],
    deps = ["//addr"],
)

portcap_library(
    name = "unknown_verbs",
    hdrs = ["unknown_verbs.h"],
)

portcap_library(
    name = "replacements",
    srcs = [
        "cm_file.cc",
        "exit.cc",
        "files.cc",
        "host_paths.cc",
        "interface_ioctls.cc",
        "interfaces.cc",
        "loopback.cc",
        "memory.cc",
        "names.cc",
        "netlink.cc",
        "newer_verbs.cc",
        "process.cc",
        "sockets.cc",
        "start.cc",
        "symbols.cc",
        "unknown_verbs.cc",
        "verbs.cc",
    ],
    hdrs = [
        "cm_file.h",
        "host_paths.h",
        "loopback.h",
        "netlink.h",
        "process.h",
        "refusal.h",
        "start.h",
        "symbols.h",
    ],
    copts = [
        "-O2",  # dlsym must end in a tail call.
        "-U_FORTIFY_SOURCE",  # With it, libc's headers define some of the same functions.
    ],
    visibility = ["//visibility:private"],
    deps = [
        ":nat_table",
        ":unknown_verbs",
        "//addr:simulated",
        "//addr:snapshot",
        "//fabric:no_cancel",
        "//fabric/host:client",
        "//fabric/hub:attachment",
        "//fabric/verbs",
        "//ucma:pointers",
    ],
    alwayslink = True,
)

portcap_binary(
    name = "libportcap_sim.so",
    features = ["-supports_start_end_lib"],
    linkopts = [
        "-fuse-ld=bfd",  # gold exports more than the script says.
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,-z,defs",
        # It goes into every program, so it loads no library but libc's and the unwinder. The
        # system's libstdc++ would come ahead of any newer one that the program loads later.
        "-Wl,--as-needed",
        "-l:libstdc++.a",
    ],
    linkshared = True,
    deps = [
        "exports.lds",
        ":replacements",
    ],
)
