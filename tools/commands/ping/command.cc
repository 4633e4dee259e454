#include "portcap/tools/commands/ping/command.h"

#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <list>

#include "portcap/addr/lookup.h"
#include "portcap/base/printable.h"
#include "portcap/base/text.h"
#include "portcap/tools/commands/ping/manual_command.h"
#include "portcap/tools/commands/ping/ping.h"
#include "portcap/tools/commands/ping/view.h"
#include "portcap/tools/common/path_view.h"

namespace portcap::cli {
namespace {

constexpr std::size_t kMaxClients = 64;

Result<void> Show(const ping::ClientReport& report, const ping::ClientOptions& options, bool json) {
  const ping::Timings timings{report.write, report.send, report.read};
  if (json) {
    return PrintJson([&](Json& document) {
      document.Derived("peer", report.peer.ToString());
      DescribePath(document, report.path);
      document.Derived("rounds", options.rounds);
      document.Derived("size", options.payload_size);
      document.Derived("connect_us", Microseconds(report.connect));
      DescribeTimings(document, timings);
    });
  }
  return Print(fmt::format("{}connected in {}; {} x {} bytes verified by SEND, WRITE and READ\n{}",
                           RenderPath(report.path), FormatDuration(report.connect), options.rounds,
                           options.payload_size, RenderTimings(timings)));
}

// A name may have addresses of both families.
Result<Address> ChooseSource(std::string_view text, std::span<const Endpoint> candidates,
                             const Host& host) {
  const std::vector<Address> sources = PORTCAP_TRY(LookUpAddress(text, host.links));
  for (const Endpoint& candidate : candidates) {
    const auto source = std::ranges::find(sources, FamilyOf(candidate.address), FamilyOf);
    if (source != sources.end()) return *source;
  }
  return sources.front();
}

// A server with --manual is not there for rdma_cm, or on iWARP hangs up on it.
Error WithOtherModeInMind(Error error) {
  if (error.code == ErrorCode::kNoListener || error.code == ErrorCode::kRejected) {
    error.remedy += ". If the server has --manual, add it here too";
  }
  return error;
}

Result<Exit> RunClient(const PingCommand& command, std::span<const Endpoint> candidates,
                       const Host& host, bool json) {
  ping::ClientOptions options;
  options.rounds = command.rounds.value_or(options.rounds);
  options.payload_size = command.size.value_or(options.payload_size);
  options.timeout = command.timeout.value_or(options.timeout);
  if (command.source) options.source = PORTCAP_TRY(ChooseSource(*command.source, candidates, host));
  // With the table already read, the time to connect is the connection's alone.
  Environment environment = DefaultEnvironment();
  environment.host = FixedHostSource(host);
  const auto report = ping::RunClient(candidates, options, environment);
  if (!report) return WithOtherModeInMind(report.error());
  PORTCAP_TRY(Show(*report, options, json));
  return Exit::kDone;
}

// Prints one line for the client.
Result<void> ServeOne(Request request, Duration timeout, bool json) {
  const Path path = request.path();
  const std::string peer = request.peer().ToString();
  const std::uint32_t rounds = PORTCAP_TRY(ping::Serve(std::move(request), timeout));
  if (!json) {
    return Print(
        fmt::format("{} by {}: {} rounds verified\n", peer, Printable(path.port.Name()), rounds));
  }
  const auto describe = [&](Json& document) {
    document.Derived("peer", peer);
    DescribePath(document, path);
    document.Derived("rounds", rounds);
  };
  return PrintJson(describe, JsonLayout::kOneLine);
}

Result<Exit> RunServer(const PingCommand& command, std::span<const Endpoint> locals, bool json) {
  const Duration timeout = command.timeout.value_or(kDefaultTimeout);
  Listener listener = PORTCAP_TRY(Listener::Open(locals));
  for (const Endpoint& local : listener.endpoints()) Note("listening on " + local.ToString());
  if (command.once) {
    PORTCAP_TRY(ServeOne(PORTCAP_TRY(listener.AwaitRequest()), timeout, json));
    return Exit::kDone;
  }
  const auto serve = [=](Request request) {
    const Result<void> served = ServeOne(std::move(request), timeout, json);
    if (!served) NoteError(served.error());
  };
  std::list<std::future<void>> clients;
  while (true) {
    Result<Request> request = listener.AwaitRequest();
    if (!request) {
      if (request.error().code != ErrorCode::kRejected) return request.error();
      NoteError(request.error());
      continue;
    }
    clients.remove_if([](const std::future<void>& client) {
      return client.wait_for(Duration::zero()) == std::future_status::ready;
    });
    if (clients.size() < kMaxClients) {
      clients.push_back(std::async(std::launch::async, serve, *std::move(request)));
    } else {
      Note(fmt::format("refused {}: {} clients are connected", request->peer().ToString(),
                       kMaxClients));
    }
  }
}

Result<void> CheckForRdmaCm(const PingCommand& command) {
  if (command.own != ping::Choices{} || command.peer != ping::Choices{}) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "rdma_cm picks the device, GID, pkey, class and MTU by the address",
                 .remedy = "to choose them, add --manual at both ends"};
  }
  if (command.listen && command.size) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "--listen excludes --size, except with --manual",
                 .remedy = "give the size to the client"};
  }
  return {};
}

}  // namespace

Result<Exit> Run(const PingCommand& command, bool json) {
  const bool by_hand = command.manual || command.sweep;
  if (!by_hand) PORTCAP_TRY(CheckForRdmaCm(command));
  const std::shared_ptr<const Host> host = PORTCAP_TRY(DefaultEnvironment().host->Current());
  std::vector<Endpoint> endpoints;
  for (const std::string& text : command.endpoints) {
    if (!command.listen && (text.starts_with(':') || text.ends_with(":0")) &&
        !text.starts_with("::")) {
      return Error{.code = ErrorCode::kInvalidArgument,
                   .cause = fmt::format("\"{}\" does not name a peer", text),
                   .remedy = "write ADDRESS:PORT, or add --listen to be the server"};
    }
    const std::vector<Endpoint> named = PORTCAP_TRY(LookUpEndpoint(text, host->links));
    endpoints.insert(endpoints.end(), named.begin(), named.end());
  }
  if (by_hand) return RunManual(command, endpoints, *host, json);
  return command.listen ? RunServer(command, endpoints, json)
                        : RunClient(command, endpoints, *host, json);
}

}  // namespace portcap::cli
