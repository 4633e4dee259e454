"""The project's C++ rules: one set of warnings, and headers included as portcap/FOLDER/NAME.h."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

_COPTS = [
    "-Wall",
    "-Wextra",
    "-Wconversion",
    "-Wnon-virtual-dtor",
    "-Werror",
    # Designated initializers leave fields at their defaults on purpose.
    "-Wno-missing-field-initializers",
    # gcc 12 misreads std::string concatenation (its bug 105329).
    "-Wno-restrict",
    "-D_GLIBCXX_ASSERTIONS",
]

# Optimizing test bodies costs far more time than it saves.
_TEST_COPTS = _COPTS + ["-O0", "-U_FORTIFY_SOURCE"]

def portcap_library(name, testonly = False, **kwargs):
    cc_library(
        name = name,
        copts = _TEST_COPTS if testonly else _COPTS,
        include_prefix = "portcap/" + native.package_name(),
        testonly = testonly,
        **kwargs
    )

def portcap_binary(name, testonly = False, **kwargs):
    cc_binary(name = name, copts = _TEST_COPTS if testonly else _COPTS, testonly = testonly, **kwargs)

def portcap_test(name, deps, size = "small", **kwargs):
    cc_test(name = name, copts = _TEST_COPTS, deps = deps + ["@gtest"], size = size, **kwargs)
