#include <algorithm>

#include "portcap/addr/lookup.h"
#include "portcap/addr/resolve.h"
#include "portcap/tools/cli/commands.h"
#include "portcap/tools/cli/load_host.h"
#include "portcap/tools/cli/path_view.h"

namespace portcap::cli {
namespace {

using Resolution = Result<Path, NoPath>;

int Merit(const Resolution& resolution) {
  if (resolution) return resolution->obstacle ? 2 : 3;
  return resolution.error().code == ErrorCode::kInvalidArgument ? 0 : 1;
}

// A name may have several addresses. The answer is for the first that works, as Connect's is.
Result<Resolution> ResolveBest(const Host& host, const RouteCommand& command) {
  std::vector<std::optional<Address>> sources(1);
  if (command.source) {
    const std::vector<Address> named = PORTCAP_TRY(LookUpAddress(*command.source, host.links));
    sources.assign(named.begin(), named.end());
  }
  std::vector<Resolution> resolutions;
  for (const Address& destination : PORTCAP_TRY(LookUpAddress(command.destination, host.links))) {
    for (const auto& source : sources) resolutions.push_back(Resolve(host, destination, source));
  }
  return *std::ranges::max_element(resolutions, {}, Merit);
}

Result<Exit> ShowFailure(const NoPath& failure, bool json) {
  const Exit exit =
      Fail(failure, json, [&](Json& document) { DescribeRejections(document, failure.rejected); });
  if (!json) PORTCAP_TRY(Print(RenderRejections(failure.rejected)));
  return exit;
}

}  // namespace

Result<Exit> Run(const RouteCommand& command, bool json) {
  const Resolution path = PORTCAP_TRY(ResolveBest(PORTCAP_TRY(LoadHost(command.host)), command));
  if (!path) return ShowFailure(path.error(), json);

  const auto describe = [&](Json& document) {
    DescribePath(document, *path);
    DescribeRejections(document, path->rejected);
  };
  if (!json) PORTCAP_TRY(Print(RenderPath(*path) + RenderRejections(path->rejected)));
  if (path->obstacle) return Fail(*path->obstacle, json, describe);
  if (json) PORTCAP_TRY(PrintJson(describe));
  return Exit::kDone;
}

}  // namespace portcap::cli
