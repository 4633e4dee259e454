load("//bazel:embed.bzl", "embedded_files")
load("//bazel:rules.bzl", "portcap_library", "portcap_test")

package(default_visibility = [
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

embedded_files(
    name = "rig_files",
    srcs = ["rig.sh"],
    function = "RigFiles",
    root = "tools/commands/matrix",
)

# Plans cells and runs them.
portcap_library(
    name = "matrix",
    srcs = [
        "artifacts.cc",
        "catalog.cc",
        "guest_agent.cc",
        "plan.cc",
        "play_role.cc",
        "result.cc",
        "run_cell.cc",
        "runner.cc",
        "shell.cc",
        "sim_testbed.cc",
        "testbed.cc",
    ],
    hdrs = [
        "artifacts.h",
        "catalog.h",
        "guest_agent.h",
        "plan.h",
        "play_role.h",
        "result.h",
        "run_cell.h",
        "runner.h",
        "shell.h",
        "testbed.h",
    ],
    deps = [
        ":rig_files",
        "//fabric/file",
        "//tools/commands/matrix/scenarios",
        "//tools/commands/sim",
        "//tools/lab",
    ],
)

portcap_library(
    name = "render",
    srcs = [
        "grid.cc",
        "render_differences.cc",
        "render_html.cc",
        "render_junit.cc",
        "render_terminal.cc",
    ],
    hdrs = [
        "grid.h",
        "markup.h",
        "render.h",
    ],
    deps = [
        ":matrix",
        "//tools/common:console",
    ],
)

portcap_library(
    name = "command",
    srcs = [
        "command.cc",
        "run_action.cc",
    ],
    hdrs = [
        "command.h",
        "run_action.h",
    ],
    deps = [
        ":matrix",
        ":render",
        "//tools/common",
    ],
)

portcap_test(
    name = "matrix_test",
    srcs = ["matrix_test.cc"],
    data = ["//:docs/matrix.md"],
    deps = [
        ":matrix",
        "//base:testing",
    ],
)

portcap_test(
    name = "render_test",
    srcs = ["render_test.cc"],
    data = ["//tests/compatibility:result_v1.json"],
    deps = [
        ":render",
        "//base:testing",
    ],
)
