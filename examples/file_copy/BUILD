load("//bazel:rules.bzl", "portcap_binary", "portcap_library")

portcap_library(
    name = "offer",
    hdrs = ["offer.h"],
)

portcap_binary(
    name = "fetch_file",
    srcs = ["fetch.cc"],
    deps = [
        ":offer",
        "//consumer",
    ],
)

portcap_binary(
    name = "serve_file",
    srcs = ["serve.cc"],
    deps = [
        ":offer",
        "//consumer",
    ],
)
