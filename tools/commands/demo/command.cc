// `portcap demo`: a tour of the built-in fabric. Nothing here is canned: each line is what the
// library gave.

#include "portcap/tools/commands/demo/command.h"

#include <fmt/core.h>

#include <future>

#include "portcap/fabric/file/file.h"
#include "portcap/fabric/simulation/simulation.h"
#include "portcap/tools/commands/ping/ping.h"
#include "portcap/tools/common/path_view.h"
#include "portcap/tools/common/port_view.h"

namespace portcap::cli {
namespace {

using fabric::Change;

constexpr std::uint16_t kService = 7471;
constexpr ping::ClientOptions kTraffic;

// The peer's first address on each fabric and partition.
std::vector<Endpoint> AddressesOf(const Host& peer) {
  std::vector<Endpoint> endpoints;
  int last_link = 0;
  for (const LocalAddress& local : peer.ip->addresses) {
    const IpAddress& address = local.prefix.address;
    if (address.family != Family::kInet || address.IsLoopback() || local.link == last_link)
      continue;
    endpoints.push_back({address, kService});
    last_link = local.link;
  }
  return endpoints;
}

class Demo {
 public:
  Demo(fabric::Simulation& simulation, Environment client, Listener listener,
       std::vector<Endpoint> peer)
      : simulation_(simulation),
        client_(std::move(client)),
        listener_(std::move(listener)),
        peer_(std::move(peer)) {}

  Result<void> Play() {
    const std::shared_ptr<const Host> host = PORTCAP_TRY(client_.host->Current());
    Heading("Two simulated hosts, a and b, have the same ports. Host a:");
    text_ += RenderPortTable(host->table.ports);

    const Path partition = PORTCAP_TRY(Resolve(*host, peer_.at(1).address));
    Heading("Which port, GID and pkey reach one of b's addresses, and why not the others:");
    text_ += RenderPath(partition) + RenderRejections(partition.rejected);

    Heading("One listener on b serves every fabric. SEND, WRITE and READ are verified on each:");
    for (const Endpoint& address : peer_)
      PORTCAP_TRY(Ping(ToString(address.address), {&address, 1}));

    Heading("Failover: the same call, given all of b's addresses, as a loses its ports:");
    PORTCAP_TRY(Ping("all ports up", peer_));
    PORTCAP_TRY(simulation_.Apply({Change::Kind::kPortDown, "a", "mixed0/1"}));
    PORTCAP_TRY(Ping("mixed0/1 down", peer_));
    PORTCAP_TRY(simulation_.Apply({Change::Kind::kRemoveDevice, "a", "mixed0"}));
    PORTCAP_TRY(Ping("mixed0 removed", peer_));

    text_ += "\nRun your own programs on this fabric with: portcap sim -- CMD\n";
    return {};
  }

  const std::string& text() const { return text_; }
  const std::vector<std::map<std::string, std::string>>& connections() const {
    return connections_;
  }

 private:
  void Heading(std::string_view words) {
    text_ += (text_.empty() ? "" : "\n") + Paint(words, Colour::kBold) + "\n";
  }

  Result<void> Ping(const std::string& when, std::span<const Endpoint> candidates) {
    auto server = std::async(std::launch::async, [this]() -> Result<std::uint32_t> {
      return ping::Serve(PORTCAP_TRY(listener_.AwaitRequest(kTraffic.timeout)), kTraffic.timeout);
    });
    const Path path = PORTCAP_TRY(ping::RunClient(candidates, kTraffic, client_)).path;
    const std::uint32_t rounds = PORTCAP_TRY(server.get());
    text_ += fmt::format("  {:<15} {}  {:<10}  pkey {:<6}  {} x {} bytes verified\n", when,
                         path.port.Name(), TitleOf(path.port.protocol),
                         path.pkey ? path.pkey->ToString() : "none", rounds, kTraffic.payload_size);
    connections_.push_back({{"case", when},
                            {"port", path.port.Name()},
                            {"protocol", std::string(NameOf(path.port.protocol))},
                            {"destination", ToString(path.destination)}});
    return {};
  }

  fabric::Simulation& simulation_;
  const Environment client_;
  Listener listener_;
  const std::vector<Endpoint> peer_;
  std::string text_;
  std::vector<std::map<std::string, std::string>> connections_;
};

}  // namespace

Result<Exit> Run(const DemoCommand& /*command*/, bool json) {
  fabric::Simulation simulation = PORTCAP_TRY(fabric::Simulation::Start(fabric::BuiltinFabric()));
  const Environment server = PORTCAP_TRY(simulation.EnvironmentOn("b"));
  Demo demo(simulation, PORTCAP_TRY(simulation.EnvironmentOn("a")),
            PORTCAP_TRY(Listener::Open(fmt::format(":{}", kService), server)),
            AddressesOf(*PORTCAP_TRY(server.host->Current())));
  PORTCAP_TRY(demo.Play());
  PORTCAP_TRY(json ? PrintJson([&](Json& out) { out.Derived("connections", demo.connections()); })
                   : Print(demo.text()));
  return Exit::kDone;
}

}  // namespace portcap::cli
