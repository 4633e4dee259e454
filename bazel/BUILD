load(":precompiled.bzl", "precompiled_header")
load(":rules.bzl", "COPTS", "TEST_COPTS")

package(default_visibility = ["//:__subpackages__"])

# On in this workspace's .bazelrc, and so off for those who depend on it. clang-tidy does without,
# and so still finds a missing #include.
config_setting(
    name = "precompile",
    define_values = {"precompile": "on"},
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
