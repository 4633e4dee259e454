"""Runs clang-tidy as build actions, so that only what changed is checked again."""

def _flags(context):
    flags = ["-std=c++20"] + ["-D" + define for define in context.defines.to_list()]
    for prefix, directories in [("-I", context.includes), ("-isystem", context.system_includes)]:
        flags += [prefix + directory for directory in directories.to_list()]
    return flags

def _clang_tidy_impl(target, ctx):
    if CcInfo not in target:
        return []
    context = target[CcInfo].compilation_context
    stamps = []
    for source in getattr(ctx.rule.files, "srcs", []):
        if source.extension != "cc" or not source.is_source:
            continue
        stamp = ctx.actions.declare_file("%s.tidy/%s" % (ctx.label.name, source.basename))

        # Path-by-path analysis of GoogleTest's macros takes minutes and finds nothing of ours.
        checks = ["--checks=-clang-analyzer-*"] if ctx.rule.attr.testonly else []
        ctx.actions.run_shell(
            inputs = depset([source, ctx.file._config], transitive = [context.headers]),
            outputs = [stamp],
            command = 'out=$1; shift; clang-tidy-22 --quiet "$@" >"$out" 2>&1 || { cat "$out"; exit 1; }',
            arguments = [stamp.path, "--config-file=" + ctx.file._config.path] + checks +
                        [source.path, "--"] + _flags(context),
            mnemonic = "ClangTidy",
            progress_message = "clang-tidy " + source.short_path,
            use_default_shell_env = True,
        )
        stamps.append(stamp)
    return [OutputGroupInfo(clang_tidy = depset(stamps))]

clang_tidy = aspect(
    _clang_tidy_impl,
    attrs = {"_config": attr.label(default = "//:.clang-tidy", allow_single_file = True)},
)
