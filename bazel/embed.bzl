"""Puts files inside the program, so that it needs nothing beside itself."""

load(":rules.bzl", "portcap_library")

def embedded_files(name, srcs, function, root, **kwargs):
    """Defines `function`, as //tools/lab:embedded.h declares it. Paths are relative to `root`."""
    native.genrule(
        name = name + "_source",
        srcs = srcs,
        outs = [name + ".cc"],
        cmd = """{
            echo '#include "portcap/tools/lab/embedded.h"'
            echo 'std::vector<portcap::lab::EmbeddedFile> portcap::lab::%s() { return {'
            for file in $(SRCS); do
                printf '{"%%s", R"portcap-file(' "$${file#*%s/}"
                cat "$$file"
                echo ')portcap-file"},'
            done
            echo '}; }'
        } >$@""" % (function, root),
    )
    portcap_library(name = name, srcs = [name + ".cc"], deps = ["//tools/lab:embedded"], **kwargs)

def embedded_text(name, src, constant):
    """Makes the header `name`.h, in which the string_view `constant` holds the file `src`."""
    native.genrule(
        name = name + "_header",
        srcs = [src],
        outs = [name + ".h"],
        cmd = """{
            echo '#pragma once'
            echo '#include <string_view>'
            printf 'inline constexpr std::string_view %s = R"portcap-file('
            cat $<
            echo ')portcap-file";'
        } >$@""" % constant,
    )
    portcap_library(name = name, hdrs = [name + ".h"])

def embedded_library(name, src, function):
    """Makes `name`, in which `std::string_view function()` gives the shared library `src`, stripped."""
    stripped = name + ".inc"
    native.genrule(
        name = name + "_source",
        srcs = [src],
        outs = [stripped, name + ".cc"],
        # The checksum makes the source change with the library, which the compiler does not report.
        cmd = """strip -o $(location {stripped}) $< && cat >$(location {name}.cc) <<END
// $$(cksum <$(location {stripped}))
#include <string_view>
asm(R"(.pushsection .rodata
{name}_begin: .incbin "$(location {stripped})"
{name}_end: .popsection)");
extern "C" [[gnu::visibility("hidden")]] const char {name}_begin[], {name}_end[];
namespace {namespace} {{
std::string_view {function}() {{ return {{{name}_begin, {name}_end}}; }}
}}
END""".format(
            name = name,
            stripped = stripped,
            namespace = function.rpartition("::")[0],
            function = function.rpartition("::")[2],
        ),
    )
    portcap_library(name = name, srcs = [name + ".cc"], textual_hdrs = [stripped])
