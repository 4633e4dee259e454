#include "portcap/tools/common/find_path.h"

#include <algorithm>

#include "portcap/addr/lookup.h"

namespace portcap::cli {
namespace {

int Rank(const Result<Path, NoPath>& path) {
  if (path) return path->obstacle ? 2 : 3;
  return path.error().code == ErrorCode::kInvalidArgument ? 0 : 1;
}

template <typename Resolver>
Result<Result<Path, NoPath>> FindBest(std::span<const Link> links, const std::string& destination,
                                      const std::optional<std::string>& source,
                                      const Resolver& resolve) {
  std::vector<std::optional<Address>> sources(1);
  if (source) {
    const std::vector<Address> named = PORTCAP_TRY(LookUpAddress(*source, links));
    sources.assign(named.begin(), named.end());
  }
  std::vector<Result<Path, NoPath>> paths;
  for (const Address& to : PORTCAP_TRY(LookUpAddress(destination, links))) {
    for (const auto& from : sources) paths.push_back(PORTCAP_TRY(resolve(to, from)));
  }
  return std::move(*std::ranges::max_element(paths, {}, Rank));
}

}  // namespace

Result<Result<Path, NoPath>> FindPath(const Host& host, const std::string& destination,
                                      const std::optional<std::string>& source) {
  return FindBest(host.links, destination, source,
                  [&](const auto& to, const auto& from) -> Result<Result<Path, NoPath>> {
                    return Resolve(host, to, from);
                  });
}

Result<Result<Path, NoPath>> FindPath(LazyResolver& host, const std::string& destination,
                                      const std::optional<std::string>& source) {
  return FindBest(host.links(), destination, source,
                  [&](const auto& to, const auto& from) { return host.Resolve(to, from); });
}

}  // namespace portcap::cli
