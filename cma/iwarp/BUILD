load("//bazel:rules.bzl", "portcap_library")

package(default_visibility = [
    "//cma:__pkg__",
    "//fabric:__subpackages__",
    "//tests:__subpackages__",
])

portcap_library(
    name = "settings",
    hdrs = ["settings.h"],
)
