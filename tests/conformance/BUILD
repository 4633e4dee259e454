load("//bazel:rules.bzl", "portcap_binary", "portcap_library")

portcap_library(
    name = "bench",
    testonly = True,
    srcs = ["bench.cc"],
    hdrs = ["bench.h"],
    deps = [
        "//base",
        "@portcap_ibverbs",
        "@portcap_rdmacm",
    ],
)

# An ordinary verbs program. on_kernel.sh runs it on rxe and siw.
portcap_binary(
    name = "suite",
    testonly = True,
    srcs = [
        "key_cases.cc",
        "suite.cc",
        "transfer_cases.cc",
    ],
    deps = [":bench"],
)

portcap_binary(
    name = "checks",
    testonly = True,
    srcs = ["conformance_test.cc"],
    deps = [
        ":bench",
        "//base:testing",
        "//base/process",
        "//provider:ibverbs_provider",
    ],
)

sh_test(
    name = "conformance_test",
    size = "medium",
    srcs = ["//tools:portcap"],
    args = [
        "sim",
        # One case fills a send queue and leaves it, and another overruns a CQ.
        "--no-check=early-destroy,cq-overrun",
        "--",
        "$(rootpath :checks)",
    ],
    data = [
        ":checks",
        ":suite",
    ] + glob(["expected/*"]),
)
