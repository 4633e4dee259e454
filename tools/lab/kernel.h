#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "portcap/base/file.h"
#include "portcap/base/result.h"

namespace portcap::lab {

inline constexpr std::array<std::string_view, 2> kDebianKernels{"6.1", "6.12"};

// Whichever series the backports of Debian 13 have. It changes, so it runs only if it is named.
inline constexpr std::string_view kNewestKernel = "newest";

// A kernel that is ready to boot as a guest.
struct Kernel {
  std::filesystem::path directory;  // Holds vmlinuz and initramfs.
  std::string release;
  std::map<std::string, std::string> missing_modules;  // With the reason for each.
  std::shared_ptr<TemporaryDirectory> owner;           // Unless it is in the cache.
};

// $PORTCAP_CACHE, or portcap/ in the user's cache directory.
Result<std::filesystem::path> DefaultCacheDirectory();

// From the cache, where it is put first if need be. An entry appears whole or not at all, and
// several runs may ask at once. Progress goes to stderr.
Result<Kernel> PrepareDebianKernel(const std::filesystem::path& cache, std::string_view series);

// Never cached: it takes seconds, and whoever names a kernel is probably changing it.
Result<Kernel> PrepareCustomKernel(const std::filesystem::path& image,
                                   const std::filesystem::path& modules);

}  // namespace portcap::lab
