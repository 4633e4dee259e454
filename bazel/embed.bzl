"""Puts text files inside the program, so that it needs nothing beside itself."""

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
