#include "portcap/tools/commands/route/command.h"

#include "portcap/tools/common/find_path.h"
#include "portcap/tools/common/load_host.h"
#include "portcap/tools/common/path_view.h"

namespace portcap::cli {
namespace {

Result<Result<Path, NoPath>> Answer(const RouteCommand& command) {
  if (!IsThisKernel(command.host)) {
    return FindPath(PORTCAP_TRY(LoadHost(command.host)), command.destination, command.source);
  }
  LazyResolver host = PORTCAP_TRY(
      LazyResolver::Open(VerbsFrom(command.host.verbs).prober, command.host.device_timeout));
  return FindPath(host, command.destination, command.source);
}

Result<Exit> ShowFailure(const NoPath& failure, bool json) {
  const Exit exit =
      Fail(failure, json, [&](Json& document) { DescribeRejections(document, failure.rejected); });
  if (!json) PORTCAP_TRY(Print(RenderRejections(failure.rejected)));
  return exit;
}

}  // namespace

Result<Exit> Run(const RouteCommand& command, bool json) {
  const Result<Path, NoPath> path = PORTCAP_TRY(Answer(command));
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
