load("//bazel:rules.bzl", "portcap_library", "portcap_test", "public_headers")

package(default_visibility = ["//:__subpackages__"])

public_headers([
    "bytes.h",
    "clock.h",
    "error.h",
    "fd.h",
    "latch.h",
    "names.h",
    "printable.h",
    "result.h",
    "testing.h",
    "wait.h",
])

portcap_library(
    name = "base",
    srcs = [
        "blocking_io.cc",
        "clock.cc",
        "errno_error.cc",
        "error.cc",
        "fd.cc",
        "file.cc",
        "fmt.cc",
        "latch.cc",
        "printable.cc",
        "text.cc",
        "waiter.cc",
        "watchdog.cc",
    ],
    hdrs = [
        "blocking_io.h",
        "bytes.h",
        "clock.h",
        "environment.h",
        "errno_error.h",
        "error.h",
        "fd.h",
        "file.h",
        "latch.h",
        "names.h",
        "printable.h",
        "result.h",
        "rng.h",
        "text.h",
        "wait.h",
        "waiter.h",
        "watchdog.h",
    ],
    deps = ["@portcap_fmt"],
)

portcap_library(
    name = "descriptors",
    srcs = ["descriptors.cc"],
    hdrs = ["descriptors.h"],
    deps = [":base"],
)

portcap_library(
    name = "json",
    srcs = ["json.cc"],
    hdrs = ["json.h"],
    deps = [
        ":base",
        "@portcap_json",
    ],
)

portcap_library(
    name = "netlink",
    srcs = ["netlink.cc"],
    hdrs = ["netlink.h"],
    deps = [
        ":base",
        ":descriptors",
        "@portcap_nl",
    ],
)

portcap_library(
    name = "testing",
    testonly = True,
    hdrs = [
        "test_setting.h",
        "testing.h",
    ],
    deps = [
        ":base",
        "@portcap_gtest",
    ],
)

portcap_test(
    name = "text_test",
    srcs = ["text_test.cc"],
    deps = [":base"],
)

portcap_test(
    name = "system_test",
    srcs = ["system_test.cc"],
    deps = [
        ":base",
        ":testing",
    ],
)

portcap_test(
    name = "json_test",
    srcs = ["json_test.cc"],
    deps = [
        ":json",
        ":testing",
    ],
)
