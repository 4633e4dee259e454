"""Makes an installed library available as @NAME."""

_BUILD = """\
load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = {name},
    hdrs = glob(["include*/**"], allow_empty = True),
    includes = {includes},
    defines = {defines},
    linkopts = {linkopts},
    visibility = ["//visibility:public"],
)
"""

def _query(ctx, flag):
    result = ctx.execute(["pkg-config", flag] + ctx.attr.modules)
    if result.return_code:
        fail("pkg-config cannot find %s; install its -dev package.\n%s" % (ctx.attr.modules, result.stderr))
    return [word for word in result.stdout.strip().split(" ") if word]

def _pkg_config_impl(ctx):
    cflags = _query(ctx, "--cflags")
    includes = []
    for directory in [flag[2:] for flag in cflags if flag.startswith("-I")]:
        includes.append("include%d" % len(includes))
        ctx.symlink(directory, includes[-1])
    ctx.file("BUILD", _BUILD.format(
        name = repr(ctx.attr.target),
        includes = repr(includes),
        defines = repr([flag[2:] for flag in cflags if flag.startswith("-D")]),
        linkopts = repr([] if ctx.attr.headers_only else _query(ctx, "--libs")),
    ))

_pkg_config = repository_rule(
    _pkg_config_impl,
    attrs = {"headers_only": attr.bool(), "modules": attr.string_list(), "target": attr.string()},
    environ = ["PKG_CONFIG_PATH"],
    local = True,
)

def pkg_config(name, modules, headers_only = False):
    # Bzlmod decorates a repository's name, so the target's is passed on its own.
    _pkg_config(name = name, target = name, modules = modules, headers_only = headers_only)
