load("//bazel:public.bzl", "whole_archive")
load("//bazel:rules.bzl", "portcap_binary")

package(default_visibility = ["//tests:__subpackages__"])

whole_archive(
    name = "all_code",
    library = "//:portcap",
)

# The number rises when a program has to be rebuilt: see docs/compatibility.md.
portcap_binary(
    name = "libportcap.so.1",
    features = ["-supports_start_end_lib"],
    linkopts = [
        "-fuse-ld=bfd",  # gold exports more than the script says.
        "-Wl,--version-script=$(location exports.lds)",
        "-Wl,--no-undefined-version",
        "-Wl,-soname,libportcap.so.1",
        "-Wl,-z,defs",
        "-Wl,-z,nodelete",  # Its threads may outlive a dlclose.
    ],
    linkshared = True,
    deps = [
        "exports.lds",
        ":all_code",
    ],
)

# One path a line, for tools/install.
genrule(
    name = "header_list",
    srcs = ["//:public_headers"],
    outs = ["headers.txt"],
    cmd = "printf '%s\\n' $(SRCS) >$@",
)
