"""The project's C++ rules: one set of warnings, and headers included as portcap/FOLDER/NAME.h."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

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

def _compile(testonly, deps, copts = []):
    header = "for_tests" if testonly else "for_code"

    # The header suits only the usual flags.
    return dict(
        copts = (TEST_COPTS if testonly else COPTS) +
                select({"//bazel:clang": _CLANG_COPTS, "//conditions:default": []}) +
                select({"//bazel:strict": ["-Werror"], "//conditions:default": []}) +
                (copts or _when_precompiling(["-include", "$(BINDIR)/bazel/%s.h" % header])),
        deps = deps + _when_precompiling(["//bazel:" + header]),
        testonly = testonly,
    )

def portcap_library(name, deps = [], testonly = False, copts = [], **kwargs):
    kwargs.update(_compile(testonly, deps, copts))
    cc_library(name = name, include_prefix = "portcap/" + native.package_name(), **kwargs)

def portcap_binary(name, deps = [], testonly = False, copts = [], **kwargs):
    kwargs.update(_compile(testonly, deps, copts))
    cc_binary(name = name, **kwargs)

def portcap_test(name, deps, size = "small", copts = [], **kwargs):
    kwargs.update(_compile(True, deps + ["@portcap_gtest"], copts))
    cc_test(name = name, size = size, **kwargs)

def public_headers(headers):
    """Names those of a folder's headers that are installed, and have to stay compatible."""
    native.filegroup(name = "public_headers", srcs = headers, visibility = ["//:__pkg__"])
