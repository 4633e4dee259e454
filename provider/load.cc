#include "portcap/provider/load.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include "portcap/base/printable.h"

namespace portcap {

Result<Provider> LoadProvider(const std::filesystem::path& library, const Provider& beneath) {
  constexpr char kEntryPoint[] = "portcap_query_interface";
  const std::string name = Printable(library.native());
  // dlopen would block on a pipe, and would search for a bare name or an empty one.
  if (std::error_code ignored; !std::filesystem::is_regular_file(library, ignored)) {
    return Error{.code = ErrorCode::kInvalidFile,
                 .cause = fmt::format("cannot load the provider '{}': it is not a file", name),
                 .remedy = "give the path of the provider's shared library"};
  }
  void* handle = dlopen((std::filesystem::path(".") / library).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    const char* why = dlerror();
    return Error{
        .code = ErrorCode::kInvalidFile,
        .cause = fmt::format("cannot load the provider {}: {}", name,
                             Printable(why != nullptr ? why : "no reason given")),
        .remedy = "build it as a shared library for this machine, and install what it needs"};
  }
  void* entry = dlsym(handle, kEntryPoint);
  if (entry == nullptr) {
    dlclose(handle);
    return Error{.code = ErrorCode::kInvalidFile,
                 .cause = fmt::format("{} is not a provider: it lacks {}", name, kEntryPoint),
                 .remedy = "define that function, as portcap/provider/provider.h declares it"};
  }
  return Provider{.self = const_cast<Provider*>(&beneath),
                  .query_interface = reinterpret_cast<QueryInterfaceFunction*>(entry)};
}

}  // namespace portcap
