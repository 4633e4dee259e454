load("//bazel:rules.bzl", "portcap_library")

# Messenger and Session, whose headers are in //consumer.
portcap_library(
    name = "messaging",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//:__subpackages__"],
    deps = [
        "//consumer",
        "//wire:fields",
    ],
)
