#include "portcap/capabilities/linux/load_providers.h"

#include <dlfcn.h>
#include <fmt/core.h>
#include <infiniband/verbs.h>

#include <algorithm>

#include "portcap/base/environment.h"
#include "portcap/base/file.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

std::string ProviderOf(const std::string& driver) {
  if (driver == "hfi1") return "hfi1verbs";
  return driver == "qib" ? "ipathverbs" : driver;
}

// A provider that is installed but not listed is one that other programs do not get.
bool IsListed(const std::string& provider) {
  const Result<std::string> text = ReadFile(fmt::format("/etc/libibverbs.d/{}.driver", provider));
  return text && Trim(*text) == "driver " + provider;
}

}  // namespace

void LoadProviders(const std::set<std::string>& drivers) {
  // The providers that these name come first.
  const bool overridden = !GetEnv("RDMAV_DRIVERS").empty() || !GetEnv("IBV_DRIVERS").empty();
  Dl_info library{};
  if (drivers.empty() || overridden ||
      dladdr(reinterpret_cast<void*>(&ibv_get_device_list), &library) == 0) {
    return;
  }
  const auto directory = std::filesystem::path(library.dli_fname).replace_filename("libibverbs");
  const std::vector<std::string> files = ListDirectory(directory).value_or({});
  for (const std::string& driver : drivers) {
    const std::string provider = ProviderOf(driver);
    const std::string stem = fmt::format("lib{}-rdmav", provider);
    const auto file = std::ranges::find_if(
        files, [&](const std::string& name) { return name.starts_with(stem); });
    // It registers itself, and stays. One for another libibverbs fails on its symbols' version.
    if (file != files.end() && IsListed(provider)) dlopen((directory / *file).c_str(), RTLD_NOW);
  }
}

}  // namespace portcap
