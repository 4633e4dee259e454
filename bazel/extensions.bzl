"""The system libraries, for Bzlmod."""

load(":deps.bzl", "portcap_dependencies")

def _system_impl(_ctx):
    portcap_dependencies()

system = module_extension(_system_impl)
