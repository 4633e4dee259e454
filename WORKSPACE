workspace(name = "portcap")

load("//bazel:offline.bzl", "offline_rules")

offline_rules()

load("//bazel:deps.bzl", "system_libraries")

system_libraries()
