load("//bazel:rules.bzl", "portcap_library", "portcap_test")

TESTS = glob(["*_test.cc"])

# For the software fabric and for the lab.
portcap_library(
    name = "imitated_dmabuf",
    testonly = True,
    hdrs = ["imitated_dmabuf.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//base:testing",
        "//consumer",
        "//fabric/verbs",
    ],
)

portcap_library(
    name = "meeting",
    testonly = True,
    srcs = [
        "meeting.cc",
        "sabotage.cc",
    ],
    hdrs = ["meeting.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//base:testing",
        "//base/process",
        "//consumer",
    ],
)

portcap_library(
    name = "fixture",
    testonly = True,
    hdrs = ["fixture.h"],
    deps = [
        ":meeting",
        "//fabric/simulation:fabric_test",
    ],
)

# For --config=asan and --config=tsan, which instrument all that it uses.
portcap_test(
    name = "library_test",
    size = "medium",
    srcs = TESTS,
    tags = ["manual"],
    deps = [
        ":fixture",
        "//tests/lab:child",
    ],
)

# The same with only the library and the tests instrumented, which builds in a fraction of the time.
# As one source it builds faster still, and its symbols take the place of //consumer's.
genrule(
    name = "one_source",
    testonly = True,
    srcs = TESTS + ["//consumer:sources"],
    outs = ["library_and_tests.cc"],
    cmd = "for file in $(SRCS); do echo \"#line 1 \\\"$$file\\\"\"; cat $$file; done >$@",
)

SANITIZE = [
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
]

portcap_test(
    name = "sanitized_test",
    size = "medium",
    srcs = [":one_source"],
    copts = SANITIZE,
    linkopts = SANITIZE,
    deps = [
        ":fixture",
        "//tests/lab:child",
    ],
)
