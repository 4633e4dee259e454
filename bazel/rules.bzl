"""The project's C++ rules: one set of warnings, and headers included as portcap/FOLDER/NAME.h."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load(":unit.bzl", "translation_unit")

COPTS = [
    "-std=c++20",
    "-Wall",
    "-Wextra",
    "-Wconversion",
    "-Wnon-virtual-dtor",
    # Designated initializers leave fields at their defaults on purpose.
    "-Wno-missing-field-initializers",
    # gcc 12 misreads std::string concatenation (its bug 105329). clang has no such warning.
    "-Wno-restrict",
    # It takes an included source for a header, whose types must not be local.
    "-Wno-subobject-linkage",
    "-Wno-unknown-warning-option",
    "-D_GLIBCXX_ASSERTIONS",
]

# Optimizing test bodies costs far more time than it saves.
TEST_COPTS = COPTS + ["-O0", "-U_FORTIFY_SOURCE"]

# Where clang means more by the same flags than g++ does.
_CLANG_COPTS = ["-Wno-sign-conversion"]

def _when_precompiling(values):
    # In another workspace the header's path differs, and the compiler is not ours to choose.
    if native.repository_name() != "@":
        return []
    return select({"//bazel:clang": [], "//conditions:default": values})

def _sources(name, srcs, testonly):
    """Returns the `srcs` and further `deps` that compile a target's C++ files as one unit."""
    files = [src for src in srcs if src.endswith(".cc")]
    if len(files) < 2:
        return srcs, []
    translation_unit(name = name + ".unit", srcs = files, testonly = testonly)
    cc_library(name = name + ".files", textual_hdrs = files, testonly = testonly)
    return [src for src in srcs if src not in files] + [name + ".unit"], [name + ".files"]

def _compile(name, srcs, testonly, deps, copts):
    header = "for_tests" if testonly else "for_code"
    srcs, files = _sources(name, srcs, testonly)

    # The header suits only the usual flags.
    return dict(
        srcs = srcs,
        copts = (TEST_COPTS if testonly else COPTS) +
                select({"//bazel:clang": _CLANG_COPTS, "//conditions:default": []}) +
                select({"//bazel:strict": ["-Werror"], "//conditions:default": []}) +
                (copts or _when_precompiling(["-include", "$(BINDIR)/bazel/%s.h" % header])),
        deps = deps + files + _when_precompiling(["//bazel:" + header]),
        testonly = testonly,
    )

def portcap_library(name, srcs = [], deps = [], testonly = False, copts = [], hot_srcs = [], **kwargs):
    """`hot_srcs` are compiled by themselves, since g++ soon stops inlining in a large unit."""
    kwargs.update(_compile(name, [src for src in srcs if src not in hot_srcs], testonly, deps, copts))
    kwargs["srcs"] += hot_srcs
    cc_library(name = name, include_prefix = "portcap/" + native.package_name(), **kwargs)

def portcap_binary(name, srcs = [], deps = [], testonly = False, copts = [], **kwargs):
    kwargs.update(_compile(name, srcs, testonly, deps, copts))
    cc_binary(name = name, **kwargs)

def portcap_test(name, srcs, deps, size = "small", copts = [], **kwargs):
    kwargs.update(_compile(name, srcs, True, deps + ["@portcap_gtest"], copts))
    cc_test(name = name, size = size, **kwargs)

def public_headers(headers):
    """Names those of a folder's headers that are installed, and have to stay compatible."""
    native.filegroup(name = "public_headers", srcs = headers, visibility = ["//:__pkg__"])
