#include "portcap/tools/commands/matrix/scenarios/context.h"

#include <unistd.h>

#include <cstring>

#include "portcap/base/blocking_io.h"
#include "portcap/base/environment.h"
#include "portcap/base/text.h"
#include "portcap/tools/commands/matrix/scenarios/hollow_provider.h"

namespace portcap::matrix {
namespace {

std::string ErrnoName(int os_error) {
  const char* name = strerrorname_np(os_error);
  return name != nullptr ? name : std::to_string(os_error);
}

}  // namespace

Result<ScenarioContext> ScenarioContext::FromVariables() {
  const auto address = IpAddress::Parse(GetEnv("PORTCAP_ADDRESS"));
  const auto server = IpAddress::Parse(GetEnv("PORTCAP_SERVER_ADDRESS"));
  const auto service = ParseNumber<std::uint16_t>(GetEnv("PORTCAP_SERVICE"));
  const auto protocol = FromName<Protocol>(GetEnv("PORTCAP_PROTOCOL"));
  if (!address || !server || !service || !protocol) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "the PORTCAP_* variables do not describe a cell",
                 .remedy = "run it through `portcap matrix --scenario NAME`"};
  }
  ScenarioContext context{.environment = DefaultEnvironment(),
                          .expected_protocol = *protocol,
                          .netdev = GetEnv("PORTCAP_NETDEV"),
                          .address = *address,
                          .server = {*server, *service},
                          .two_guests = GetEnv("PORTCAP_TOPOLOGY") != "one-host",
                          .own_stack = GetEnv("PORTCAP_TOPOLOGY").starts_with("sim-")};
  if (std::string rig = GetEnv("PORTCAP_RIG"); !rig.empty()) context.rig = std::move(rig);

  const std::string name = GetEnv("PORTCAP_DEVICE") + "/" + GetEnv("PORTCAP_PORT");
  const std::shared_ptr<const Host> host = PORTCAP_TRY(context.ReadHost());
  const Port* port = FindPort(host->table, name);
  PORTCAP_TRY(Expect(port != nullptr, "the table lists " + name));
  context.port = *port;
  if (!context.has_data_path()) context.environment.provider = HollowProvider();
  return context;
}

Result<Path, NoPath> ScenarioContext::Route() const {
  return Resolve(*PORTCAP_TRY(ReadHost()), server.address);
}

Result<Path> ScenarioContext::AwaitRoute(std::string_view port_name) const {
  const auto look = [&]() -> Result<Path> {
    Path path = PORTCAP_TRY(Route());
    if (path.obstacle) return *path.obstacle;
    PORTCAP_TRY(ExpectEqual("the route's port", path.port.Name(), port_name));
    return path;
  };
  Result<Path> path = Error{};
  Eventually(Deadline(kTimeout), [&] { return static_cast<bool>(path = look()); });
  return path;
}

Result<Process> ScenarioContext::StartRig(std::string_view action,
                                          std::string_view argument) const {
  PORTCAP_TRY(Expect(rig.has_value(), "a scenario that changes the network runs in a guest"));
  return Process::Start({.argv = {"bash", *rig, std::string(action), std::string(argument)}});
}

Result<void> ScenarioContext::FinishRig(Process process) {
  const std::optional<int> status = process.Wait(Deadline(kTimeout));
  if (status == 0) return {};
  return Error{.code = ErrorCode::kWrongResult,
               .cause = fmt::format("changing the network {}: {}", status ? "failed" : "hung",
                                    Trim(process.output()))};
}

Result<void> ScenarioContext::Rig(std::string_view action, std::string_view argument) const {
  return FinishRig(PORTCAP_TRY(StartRig(action, argument)));
}

void Observe(std::string_view what, std::string_view value) {
  (void)WriteAll(STDOUT_FILENO, fmt::format("{}{}: {}\n", kObservedMark, what, value), "the log");
}

std::string RawEnding(const ConnectError& error) {
  if (!error.event) {
    return error.code == ErrorCode::kTimedOut ? "no answer"
                                              : "call fails, " + ErrnoName(error.os_error);
  }
  const int status = error.event->status;
  return fmt::format("{}, {}", NameOf(error.event->type),
                     status < 0 ? "-" + ErrnoName(-status) : std::to_string(status));
}

Result<void> Expect(bool holds, std::string_view claim) {
  if (holds) return {};
  return Error{.code = ErrorCode::kWrongResult, .cause = fmt::format("expected that {}", claim)};
}

}  // namespace portcap::matrix
