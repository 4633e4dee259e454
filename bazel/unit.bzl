"""A target's sources as one translation unit.

Nearly all of the time to compile or lint a file goes to its headers and their templates, and the
files of one target share most of them. So names in their unnamed namespaces have to differ.
"""

def _path_in_repository(file):
    """In another workspace, only the repository's own root is on the include path."""
    path = file.short_path
    return path.split("/", 2)[2] if path.startswith("../") else path

def _translation_unit_impl(ctx):
    unit = ctx.actions.declare_file(ctx.label.name + ".cc")
    ctx.actions.write(unit, "".join([
        '#include "%s"  // NOLINT(bugprone-suspicious-include)\n' % _path_in_repository(source)
        for source in ctx.files.srcs
    ]))
    return [DefaultInfo(files = depset([unit]))]

translation_unit = rule(_translation_unit_impl, attrs = {"srcs": attr.label_list(allow_files = True)})
