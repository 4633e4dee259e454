"""The system libraries that portcap builds against."""

load(":pkg_config.bzl", "pkg_config")

def portcap_dependencies():
    """Their names leave a workspace free to have its own @fmt or @gtest."""
    pkg_config(name = "portcap_cli11", modules = ["CLI11"])
    pkg_config(name = "portcap_fmt", modules = ["fmt"], headers_only = True)
    pkg_config(name = "portcap_gtest", modules = ["gtest_main", "gmock"])
    pkg_config(name = "portcap_ibverbs", modules = ["libibverbs"])
    pkg_config(name = "portcap_isal", modules = ["libisal"])
    pkg_config(name = "portcap_json", modules = ["nlohmann_json"])
    pkg_config(name = "portcap_nettle", modules = ["nettle"])
    pkg_config(name = "portcap_nl", modules = ["libnl-3.0"])
    pkg_config(name = "portcap_rdmacm", modules = ["librdmacm"])
    pkg_config(name = "portcap_toml", modules = ["tomlplusplus"], headers_only = True)
    pkg_config(name = "portcap_xxhash", modules = ["libxxhash"], headers_only = True)
