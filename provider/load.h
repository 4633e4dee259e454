#pragma once

#include <filesystem>

#include "portcap/base/result.h"
#include "portcap/provider/provider.h"

namespace portcap {

// The provider in a shared library, which stays loaded from then on. The library is given `beneath`
// to wrap, so that must outlive what is returned. Loading runs the library's code.
Result<Provider> LoadProvider(const std::filesystem::path& library, const Provider& beneath);
Result<Provider> LoadProvider(const std::filesystem::path& library, Provider&& beneath) = delete;

}  // namespace portcap
