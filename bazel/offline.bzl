"""Stand-ins for the rule sets that Bazel 4 to 7 would download, so a build needs no network."""

def _files_impl(ctx):
    for path, text in ctx.attr.files.items():
        ctx.file(path, text)

_files = repository_rule(_files_impl, attrs = {"files": attr.string_dict()})

def _forward_to_native(name, package, rules):
    macros = ["def %s(**kwargs):\n    native.%s(**kwargs)\n" % (rule, rule) for rule in rules]
    _files(name = name, files = {package + "/BUILD": "", package + "/defs.bzl": "".join(macros)})

def offline_rules():
    """Declares the stand-ins. Does nothing from Bazel 8 on, which has no native rules to offer."""
    if native.bazel_version[:2] in ["8.", "9."]:
        return
    _forward_to_native("rules_cc", "cc", ["cc_binary", "cc_library", "cc_test", "cc_toolchain", "cc_toolchain_suite"])
    _forward_to_native("rules_java", "java", ["java_binary", "java_import", "java_runtime", "java_toolchain"])
    _forward_to_native("rules_python", "python", ["py_binary", "py_library", "py_test"])
    _files(name = "bazel_skylib", files = {"BUILD": "", "bzl_library.bzl": "def bzl_library(**kwargs):\n    pass\n"})

    coverage_tools = [
        "filegroup(name = %r, srcs = ['none.sh'], visibility = ['//visibility:public'])\n" % name
        for name in ["coverage_report_generator", "lcov_merger"]
    ]
    _files(name = "remote_coverage_tools", files = {"BUILD": "".join(coverage_tools), "none.sh": "#!/bin/sh\n"})
