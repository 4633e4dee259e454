"""The system libraries that portcap builds against."""

load(":pkg_config.bzl", "pkg_config")

def system_libraries():
    pkg_config(name = "cli11", modules = ["CLI11"])
    pkg_config(name = "fmt", modules = ["fmt"])
    pkg_config(name = "gtest", modules = ["gtest_main", "gmock"])
    pkg_config(name = "ibverbs", modules = ["libibverbs"])
    pkg_config(name = "json", modules = ["nlohmann_json"])
    pkg_config(name = "nl", modules = ["libnl-3.0"])
    pkg_config(name = "rdmacm", modules = ["librdmacm"])
    pkg_config(name = "toml", modules = ["tomlplusplus"])
