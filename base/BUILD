load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = ["//:__subpackages__"])

portcap_library(
    name = "base",
    srcs = [
        "clock.cc",
        "error.cc",
        "fd.cc",
        "file.cc",
        "latch.cc",
        "text.cc",
        "waiter.cc",
        "watchdog.cc",
    ],
    hdrs = [
        "bytes.h",
        "clock.h",
        "environment.h",
        "error.h",
        "fd.h",
        "file.h",
        "latch.h",
        "names.h",
        "result.h",
        "text.h",
        "wait.h",
        "waiter.h",
        "watchdog.h",
    ],
    deps = ["@fmt"],
)

portcap_library(
    name = "descriptors",
    srcs = ["descriptors.cc"],
    hdrs = ["descriptors.h"],
    deps = [":base"],
)

portcap_library(
    name = "own_fmt",
    srcs = ["own_fmt.cc"],
    deps = ["@fmt"],
    alwayslink = True,
)

portcap_library(
    name = "json",
    srcs = [
        "json.cc",
        "json_syntax.cc",
    ],
    hdrs = [
        "json.h",
        "json_syntax.h",
    ],
    deps = [
        ":base",
        "@json",
    ],
)

portcap_library(
    name = "netlink",
    srcs = ["netlink.cc"],
    hdrs = ["netlink.h"],
    deps = [
        ":base",
        ":descriptors",
        "@nl",
    ],
)

portcap_library(
    name = "testing",
    testonly = True,
    hdrs = ["testing.h"],
    deps = [
        ":base",
        "@gtest",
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
