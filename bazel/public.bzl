"""The library as others get it: the public headers alone, over all of the code."""

def _linking(targets):
    return cc_common.merge_cc_infos(cc_infos = [target[CcInfo] for target in targets]).linking_context

def _public_library_impl(ctx):
    return [CcInfo(
        compilation_context = ctx.attr.headers[CcInfo].compilation_context,
        linking_context = _linking(ctx.attr.implementation),
    )]

public_library = rule(
    _public_library_impl,
    attrs = {
        "headers": attr.label(providers = [CcInfo]),
        "implementation": attr.label_list(providers = [CcInfo]),
    },
)

def _whole_archive_impl(ctx):
    inputs = _linking([ctx.attr.library]).linker_inputs.to_list()
    archives = [library.pic_static_library for each in inputs for library in each.libraries]
    flags = ["-Wl,--whole-archive"] + [archive.path for archive in archives] + ["-Wl,--no-whole-archive"]
    whole = cc_common.create_linker_input(
        owner = ctx.label,
        user_link_flags = depset(flags + [flag for each in inputs for flag in each.user_link_flags]),
        additional_inputs = depset(archives),
    )
    return [CcInfo(linking_context = cc_common.create_linking_context(linker_inputs = depset([whole])))]

whole_archive = rule(
    _whole_archive_impl,
    attrs = {"library": attr.label(providers = [CcInfo])},
    doc = "For a shared library, which must hold even what nothing in it calls.",
)
