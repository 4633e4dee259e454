"""The system libraries, for Bzlmod."""

load(":deps.bzl", "system_libraries")

def _system_impl(_ctx):
    system_libraries()

system = module_extension(_system_impl)
