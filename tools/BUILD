load("//bazel:rules.bzl", "portcap_binary")

portcap_binary(
    name = "portcap",
    srcs = ["main.cc"],
    # Binding the symbols of shared C++ libraries would be most of what a short command does.
    linkopts = [
        "-Wl,--as-needed",
        "-l:libstdc++.a",
        "-static-libgcc",
    ],
    visibility = ["//visibility:public"],
    deps = [
        "//base:descriptors",
        "//base:own_fmt",
        "//tools/cli:command_line",
    ],
)
