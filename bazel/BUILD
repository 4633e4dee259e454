load(":precompiled.bzl", "precompiled_header")
load(":rules.bzl", "COPTS", "TEST_COPTS")

package(default_visibility = ["//:__subpackages__"])

# It does without the precompiled headers.
config_setting(
    name = "clang",
    flag_values = {"@bazel_tools//tools/cpp:compiler": "clang"},
)

config_setting(
    name = "strict",
    define_values = {"werror": "1"},
)

STANDARD = [
    "algorithm",
    "array",
    "charconv",
    "chrono",
    "deque",
    "filesystem",
    "functional",
    "future",
    "list",
    "map",
    "memory",
    "optional",
    "random",
    "set",
    "span",
    "string",
    "variant",
    "vector",
]

precompiled_header(
    name = "for_code",
    copts = COPTS,
    headers = STANDARD,
)

precompiled_header(
    name = "for_tests",
    copts = TEST_COPTS + ["-DGTEST_HAS_PTHREAD=1"],
    headers = STANDARD + ["gmock/gmock.h"],
)
