#include "portcap/tools/cli/find_path.h"

#include <algorithm>

#include "portcap/addr/lookup.h"

namespace portcap::cli {
namespace {

int Merit(const Result<Path, NoPath>& path) {
  if (path) return path->obstacle ? 2 : 3;
  return path.error().code == ErrorCode::kInvalidArgument ? 0 : 1;
}

}  // namespace

Result<Result<Path, NoPath>> FindPath(const Host& host, const std::string& destination,
                                      const std::optional<std::string>& source) {
  std::vector<std::optional<Address>> sources(1);
  if (source) {
    const std::vector<Address> named = PORTCAP_TRY(LookUpAddress(*source, host.links));
    sources.assign(named.begin(), named.end());
  }
  std::vector<Result<Path, NoPath>> paths;
  for (const Address& to : PORTCAP_TRY(LookUpAddress(destination, host.links))) {
    for (const auto& from : sources) paths.push_back(Resolve(host, to, from));
  }
  return *std::ranges::max_element(paths, {}, Merit);
}

}  // namespace portcap::cli
