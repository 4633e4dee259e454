load("//bazel:rules.bzl", "portcap_binary")

package(default_visibility = ["//visibility:public"])

portcap_binary(
    name = "portcap",
    srcs = ["//tools/program:main.cc"],
    # Binding the symbols of shared C++ libraries would be most of what a short command does.
    linkopts = [
        "-Wl,--as-needed",
        "-l:libstdc++.a",
        "-static-libgcc",
    ],
    deps = [
        "//capabilities/linux:verbs_probe",
        "//tools/program:running_commands",
    ],
)

portcap_binary(
    name = "portcap-static",
    srcs = ["//tools/program:static_main.cc"],
    features = ["-supports_start_end_lib"],
    linkopts = [
        "-fuse-ld=bfd",  # gold cannot make a static PIE.
        "-static-pie",
    ],
    deps = ["//tools/program"],
)
