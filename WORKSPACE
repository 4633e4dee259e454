workspace(name = "portcap")

load("//bazel:offline.bzl", "offline_rules")

offline_rules()

load("//bazel:deps.bzl", "portcap_dependencies")

portcap_dependencies()
