#include "portcap/tools/matrix/scenarios/stage.h"

#include <unistd.h>

#include <cstring>

#include "portcap/base/environment.h"
#include "portcap/base/io.h"
#include "portcap/base/text.h"
#include "portcap/tools/matrix/scenarios/hollow_provider.h"

namespace portcap::matrix {
namespace {

std::string ErrnoName(int os_error) {
  const char* name = strerrorname_np(os_error);
  return name != nullptr ? name : std::to_string(os_error);
}

}  // namespace

Result<Stage> Stage::FromVariables() {
  const auto address = IpAddress::Parse(Variable("PORTCAP_ADDRESS"));
  const auto server = IpAddress::Parse(Variable("PORTCAP_SERVER_ADDRESS"));
  const auto service = ParseNumber<std::uint16_t>(Variable("PORTCAP_SERVICE"));
  const auto protocol = FromName<Protocol>(Variable("PORTCAP_PROTOCOL"));
  if (!address || !server || !service || !protocol) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "the PORTCAP_* variables do not describe a cell",
                 .remedy = "run it through `portcap matrix --scenario NAME`"};
  }
  Stage stage{.environment = DefaultEnvironment(),
              .expected_protocol = *protocol,
              .netdev = Variable("PORTCAP_NETDEV"),
              .address = *address,
              .server = {*server, *service},
              .two_guests = Variable("PORTCAP_TOPOLOGY") == "two-guests"};
  if (std::string rig = Variable("PORTCAP_RIG"); !rig.empty()) stage.rig = std::move(rig);

  const std::string name = Variable("PORTCAP_DEVICE") + "/" + Variable("PORTCAP_PORT");
  const std::shared_ptr<const Host> host = PORTCAP_TRY(stage.ReadHost());
  const Port* port = FindPort(host->table, name);
  PORTCAP_TRY(Expect(port != nullptr, "the table lists " + name));
  stage.port = *port;
  if (!stage.has_data_path()) stage.environment.provider = HollowProvider();
  return stage;
}

Result<Path, NoPath> Stage::Route() const {
  return Resolve(*PORTCAP_TRY(ReadHost()), server.address);
}

Result<Path> Stage::AwaitRoute(std::string_view port_name) const {
  const auto look = [&]() -> Result<Path> {
    Path path = PORTCAP_TRY(Route());
    if (path.obstacle) return *path.obstacle;
    PORTCAP_TRY(ExpectEqual("the route's port", path.port.Name(), port_name));
    return path;
  };
  Result<Path> path = Error{};
  lab::Eventually(Deadline(kPatience), [&] { return static_cast<bool>(path = look()); });
  return path;
}

Result<lab::Process> Stage::StartRig(std::string_view action, std::string_view argument) const {
  PORTCAP_TRY(Expect(rig.has_value(), "a scenario that changes the network runs in a guest"));
  return lab::Process::Start({.argv = {"bash", *rig, std::string(action), std::string(argument)}});
}

Result<void> Stage::FinishRig(lab::Process process) {
  const std::optional<int> status = process.Wait(Deadline(kPatience));
  if (status == 0) return {};
  return Error{.code = ErrorCode::kWrongResult,
               .cause = fmt::format("changing the network {}: {}", status ? "failed" : "hung",
                                    Trim(process.output()))};
}

Result<void> Stage::Rig(std::string_view action, std::string_view argument) const {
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
