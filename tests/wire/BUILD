load("//bazel:rules.bzl", "portcap_binary", "portcap_library", "portcap_test")

portcap_library(
    name = "tshark",
    testonly = True,
    srcs = ["tshark.cc"],
    hdrs = ["tshark.h"],
    deps = [
        "//base:testing",
        "//base/process",
        "//fabric/capture",
    ],
)

# tshark reads what we send, and we read what Linux sent.
portcap_test(
    name = "wire_test",
    srcs = [
        "ib_capture_test.cc",
        "mpa_capture_test.cc",
        "recorded_test.cc",
    ],
    data = glob(["recorded/*.pcap"]),
    deps = [
        ":tshark",
        "//cma/iwarp",
        "//cma/iwarp:test_link",
        "//fabric:qp_table",
        "//wire/ib",
        "//wire/ib:transport",
        "//wire/iwarp:ddp",
    ],
)

# For record.sh.
portcap_binary(
    name = "recorded_peer",
    testonly = True,
    srcs = ["recorded_peer.cc"],
    deps = ["@portcap_rdmacm"],
)
