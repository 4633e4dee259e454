"""Runs clang-tidy as build actions, so that only what changed is checked again."""

_ANALYZER_CHECKS = ",".join([
    "--checks=-*,clang-analyzer-*",
    "-clang-analyzer-optin.core.EnumCastOutOfRange",  # An Exit may be a child's status.
    "-clang-analyzer-optin.performance.Padding",  # Fields are grouped by their meaning.
    "-clang-analyzer-unix.Chroot",  # It does not know fchdir.
])

def _flags(source, context):
    flags = ["-std=c++20" if source.extension == "cc" else "-std=gnu99", "-iquote."]

    # clang 22 rejects the compile-time checks inside Debian 13's fmt 10. The compiler makes them.
    flags.append("-DFMT_CONSTEVAL=")
    flags += ["-D" + define for define in context.defines.to_list()]
    for prefix, directories in [("-I", context.includes), ("-isystem", context.system_includes)]:
        flags += [prefix + directory for directory in directories.to_list()]
    return flags

# Such code may be called while the program exits, so none of its objects may be destroyed then.
def _runs_in_other_programs(ctx):
    own_programs = ["examples", "tests", "tools"]
    return ctx.label.package.partition("/")[0] not in own_programs and not getattr(ctx.rule.attr, "testonly", False)

# The analyzer looks into included sources only from a file with this word in its name.
def _as_unified_source(ctx, unit):
    copy = ctx.actions.declare_file(ctx.label.name + ".UnifiedSource.cc")
    ctx.actions.expand_template(template = unit, output = copy, substitutions = {})
    return copy

def _clang_tidy_impl(target, ctx):
    if CcInfo not in target:
        return []
    context = target[CcInfo].compilation_context

    # Path-by-path analysis of GoogleTest's macros takes minutes and finds nothing of ours.
    if ctx.attr._analyze and getattr(ctx.rule.attr, "testonly", False):
        return []
    checks = [_ANALYZER_CHECKS if ctx.attr._analyze else "--checks=-clang-analyzer-*"]
    warnings = ["-Wexit-time-destructors"] if _runs_in_other_programs(ctx) else []
    folder = "analyzer" if ctx.attr._analyze else "tidy"
    stamps = []
    for source in getattr(ctx.rule.files, "srcs", []):
        if source.extension not in ["c", "cc"] or not (source.is_source or source.path.endswith(".unit.cc")):
            continue
        if ctx.attr._analyze and not source.is_source:
            source = _as_unified_source(ctx, source)
        stamp = ctx.actions.declare_file("%s.%s/%s" % (ctx.label.name, folder, source.basename))
        ctx.actions.run_shell(
            inputs = depset([source, ctx.file._config], transitive = [context.headers]),
            outputs = [stamp],
            command = 'out=$1; shift; clang-tidy-22 --quiet "$@" >"$out" 2>&1 || { cat "$out"; exit 1; }',
            arguments = [stamp.path, "--config-file=" + ctx.file._config.path] + checks +
                        [source.path, "--"] + _flags(source, context) + warnings,
            mnemonic = "ClangTidy",
            progress_message = "clang-tidy " + source.short_path,
            use_default_shell_env = True,
        )
        stamps.append(stamp)
    return [OutputGroupInfo(clang_tidy = depset(stamps))]

def _aspect(analyze):
    return aspect(_clang_tidy_impl, attrs = {
        "_analyze": attr.bool(default = analyze),
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
    })

clang_tidy = _aspect(analyze = False)

# Only the static analyzer, which takes longer than all the other checks.
clang_analyzer = _aspect(analyze = True)
