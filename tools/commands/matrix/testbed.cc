#include "portcap/tools/commands/matrix/testbed.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <random>

#include "portcap/base/blocking_io.h"
#include "portcap/base/text.h"
#include "portcap/tools/commands/matrix/artifacts.h"
#include "portcap/tools/lab/agent.h"
#include "portcap/tools/lab/embedded.h"

namespace portcap::matrix {
namespace {

namespace fs = std::filesystem;

constexpr Duration kRigTimeout = std::chrono::seconds(60);
const fs::path kRigScript = fs::path(lab::kJobMount) / "rig.sh";

// Below the ephemeral range, and new for each cell because siw's sockets linger. The start is
// random so that two runs on one host are unlikely to meet.
std::string NextService() {
  static std::atomic<unsigned> next = std::random_device{}();
  return std::to_string(20000 + next++ % 10000);
}

Result<std::string> Require(lab::Machine& machine, const lab::Request& request,
                            std::string_view what) {
  lab::Response response = PORTCAP_TRY(machine.Call(request));
  if (response.status == 0) return std::move(response.output);
  return Error{
      .code = ErrorCode::kUnavailable,
      .cause = fmt::format("{} {}: {}", what, response.status ? "failed" : "timed out",
                           Trim(response.output)),
      .remedy = "guests use the host's bash, ip and rdma; check that iproute2 is installed"};
}

// Waits for the port to be ready, which is also how its GID index is learnt.
Result<void> Settle(Node& node) {
  Variables& variables = node.variables;
  const std::string port = variables["PORTCAP_DEVICE"] + "/" + variables["PORTCAP_PORT"];
  variables["PORTCAP_GID_INDEX"] = PORTCAP_TRY(Require(
      *node.machine, {lab::Task::kAwaitPort, {port, variables["PORTCAP_ADDRESS"]}, {}, kRigTimeout},
      "waiting for " + port));
  return {};
}

Result<void> SettleBoth(Nodes& nodes) {
  PORTCAP_TRY(Settle(nodes.server));
  if (nodes.client.machine != nodes.server.machine) return Settle(nodes.client);
  nodes.client.variables["PORTCAP_GID_INDEX"] = nodes.server.variables["PORTCAP_GID_INDEX"];
  return {};
}

Result<lab::Activity> TakeActivity(const Cell& cell, const Node& node) {
  const lab::Response response =
      PORTCAP_TRY(node.machine->Call({lab::Task::kActivity, {cell.target.device}}));
  return FromName<lab::Activity>(response.output).value_or(lab::Activity::kUnknown);
}

class Here final : public Testbed {
 public:
  Result<Nodes> Enter(const Cell& cell) override {
    artifacts_.emplace(PORTCAP_TRY(TemporaryDirectory::Create()));
    Nodes nodes = PORTCAP_TRY(NodesFor(cell, artifacts_->path()));
    nodes.server.machine = nodes.client.machine = &agent_;
    PORTCAP_TRY(SettleBoth(nodes));
    return nodes;
  }

  Result<void> CollectArtifacts(const fs::path& into) override {
    return artifacts_ ? MoveContents(artifacts_->path(), into) : Result<void>();
  }

  std::string Console() const override { return ""; }

 private:
  lab::Agent agent_;
  std::optional<TemporaryDirectory> artifacts_;
};

// The first guest is the server's, and the last the client's.
class Guests final : public Testbed {
 public:
  explicit Guests(std::vector<std::unique_ptr<lab::Guest>> guests) : guests_(std::move(guests)) {}

  Result<Nodes> Enter(const Cell& cell) override {
    PORTCAP_TRY(Boot());
    Nodes nodes = PORTCAP_TRY(NodesFor(cell, fs::path(lab::kJobMount) / "artifacts"));
    nodes.server.machine = guests_.front().get();
    nodes.client.machine = guests_.back().get();
    for (const auto& guest : guests_)
      PORTCAP_TRY(MakeDirectories(guest->job_directory() / "artifacts"));
    if (cell.target.device.empty()) return nodes;

    for (Node* node : {&nodes.server, &nodes.client}) node->variables["PORTCAP_RIG"] = kRigScript;
    Node* sim_node = cell.at.topology == kSimServer ? &nodes.server : nullptr;
    if (cell.at.topology == kSimClient) sim_node = &nodes.client;
    if (sim_node != nullptr) {
      sim_node->variables["PORTCAP_DEVICE"] = fmt::format("{}0", NameOf(cell.target.protocol));
    }
    const std::string network = fmt::format("{} {}", cell.target.name, cell.scenario.stack.name);
    if (std::exchange(network_, "") != network) PORTCAP_TRY(Build(cell, nodes));
    if (sim_node != nullptr) {
      const std::vector<std::string> argv{sim_node->variables["PORTCAP_PROTOCOL"], cell.netdev};
      PORTCAP_TRY(Require(*sim_node->machine, {lab::Task::kStartSim, argv}, "starting sim"));
    }
    PORTCAP_TRY(SettleBoth(nodes));
    if (!cell.scenario.changes_network) network_ = network;
    return nodes;
  }

  Result<void> CollectArtifacts(const fs::path& into) override {
    for (const auto& guest : guests_) {
      const fs::path artifacts = guest->job_directory() / "artifacts";
      if (std::error_code error; fs::is_directory(fs::symlink_status(artifacts, error))) {
        PORTCAP_TRY(MoveContents(artifacts, into));
      }
    }
    return {};
  }

  std::string Console() const override {
    std::string text;
    for (const auto& guest : guests_) text += guest->Console();
    std::erase(text, '\r');
    return text;
  }

 private:
  Result<void> Boot() {
    if (std::exchange(booted_, true)) return {};
    for (const auto& guest : guests_) {
      PORTCAP_TRY(ReplaceFile(guest->job_directory() / "rig.sh", lab::RigFiles().front().contents));
      PORTCAP_TRY(guest->AwaitBoot());
    }
    return {};
  }

  // Both families get an address, so that their cells can share the network.
  Result<void> Build(const Cell& cell, const Nodes& nodes) const {
    const auto build = [&](const Node& node, bool second) -> Result<void> {
      const std::vector<std::string> argv{"bash",
                                          kRigScript,
                                          "build",
                                          std::string(cell.scenario.stack.name),
                                          GuestAddress(kIpv4, second),
                                          GuestAddress(kIpv6, second)};
      PORTCAP_TRY(Require(*node.machine, {lab::Task::kRun, argv, node.variables, kRigTimeout},
                          "building the network"));
      return {};
    };
    if (guests_.size() == 1) return build(nodes.server, false);
    std::future<Result<void>> client = std::async(std::launch::async, build, nodes.client, true);
    PORTCAP_TRY(build(nodes.server, false));
    return client.get();
  }

  const std::vector<std::unique_ptr<lab::Guest>> guests_;
  bool booted_ = false;
  std::string network_;  // What is built and unchanged; empty for nothing.
};

}  // namespace

Result<Nodes> NodesFor(const Cell& cell, const fs::path& artifacts) {
  const Variables common{{"PORTCAP", PORTCAP_TRY(lab::OwnPath())},
                         {"PORTCAP_CELL", cell.at.ToString()},
                         {"PORTCAP_KERNEL", cell.at.kernel},
                         {"PORTCAP_TOPOLOGY", cell.at.topology},
                         {"PORTCAP_ARTIFACTS", artifacts}};
  Nodes nodes{{.variables = common}, {.variables = common}};
  if (cell.target.device.empty()) return nodes;
  const std::string service = NextService();
  for (Node* node : {&nodes.server, &nodes.client}) {
    const bool server = node == &nodes.server;
    node->variables.insert({{"PORTCAP_ROLE", server ? "server" : "client"},
                            {"PORTCAP_DEVICE", cell.target.device},
                            {"PORTCAP_PORT", std::to_string(cell.target.port)},
                            {"PORTCAP_PROTOCOL", std::string(NameOf(cell.target.protocol))},
                            {"PORTCAP_NETDEV", cell.netdev},
                            {"PORTCAP_FAMILY", cell.at.family},
                            {"PORTCAP_ADDRESS", server ? cell.server_address : cell.client_address},
                            {"PORTCAP_SERVER_ADDRESS", cell.server_address},
                            {"PORTCAP_CLIENT_ADDRESS", cell.client_address},
                            {"PORTCAP_SERVICE", service}});
  }
  return nodes;
}

Result<Traffic> Testbed::TakeTraffic(const Cell& cell, const Nodes& nodes) {
  using lab::Activity;
  const Activity server = PORTCAP_TRY(TakeActivity(cell, nodes.server));
  Activity client = server;
  if (nodes.client.machine != nodes.server.machine) {
    client = PORTCAP_TRY(TakeActivity(cell, nodes.client));
  }
  const Activity less = std::min(server, client);
  if (less == Activity::kUnknown) return Traffic::kUnknown;
  if (std::max(server, client) != Activity::kReceived) return Traffic::kNone;
  return less == Activity::kNone ? Traffic::kWithinOneSide : Traffic::kBetweenSides;
}

std::unique_ptr<Testbed> HostTestbed() { return std::make_unique<Here>(); }

Result<std::unique_ptr<Testbed>> GuestTestbed(const lab::Kernel& kernel, std::string_view topology,
                                              const lab::GuestOptions& options, Fd terminal) {
  std::vector<std::unique_ptr<lab::Guest>> guests;
  lab::GuestPlugs client{.terminal = std::move(terminal)};
  if (topology != kOneHost) {
    lab::GuestPlugs server;
    std::tie(server.wire, client.wire) = PORTCAP_TRY(MakeSocketPair());
    guests.push_back(PORTCAP_TRY(lab::Guest::Start(kernel, options, std::move(server))));
  }
  guests.push_back(PORTCAP_TRY(lab::Guest::Start(kernel, options, std::move(client))));
  return std::make_unique<Guests>(std::move(guests));
}

}  // namespace portcap::matrix
