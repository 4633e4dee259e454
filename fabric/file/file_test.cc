#include "portcap/fabric/file/file.h"

#include <fmt/core.h>

#include <set>

#include "portcap/addr/resolve.h"
#include "portcap/addr/snapshot.h"
#include "portcap/addr/test_host.h"
#include "portcap/base/file.h"
#include "portcap/base/testing.h"
#include "portcap/fabric/validate.h"

namespace portcap::fabric {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::Pair;
using testing::UnorderedElementsAreArray;

constexpr const char* kSample = "tests/compatibility/fabric_v1.toml";
constexpr const char* kSnapshot = "tests/compatibility/snapshot_v1.json";

Description Parse(const std::string& text, const std::string& name = "test.toml") {
  return Must(ParseFabric("format = 1\n" + text, name));
}

template <typename Item, typename Show>
std::vector<std::string> Each(const std::vector<Item>& items, Show show) {
  std::vector<std::string> shown(items.size());
  std::ranges::transform(items, shown.begin(), show);
  return shown;
}

std::vector<std::string> Gids(const Port& port) {
  return Each(port.gids, [](const GidEntry& entry) {
    return fmt::format("{} {} {} {}", entry.index, entry.gid.ToString(), NameOf(*entry.type),
                       entry.netdev.value_or("-"));
  });
}

// Leaves out what is made from a MAC address or a GUID, and tables that a file cannot give.
std::vector<std::string> IpLines(const Host& host) {
  std::vector<std::string> lines;
  for (const LocalAddress& local : host.ip->addresses) {
    const IpAddress& address = local.prefix.address;
    lines.push_back(fmt::format("{} {} {} {}", FindLink(host.links, local.link)->name,
                                address.IsLinkLocal() ? "link-local" : address.ToString(),
                                local.prefix.length, local.scope));
  }
  for (const Route& route : host.ip->routes) {
    const bool own = route.type == RouteType::kLocal && route.to.address.IsLinkLocal();
    if (own || route.table < kMainTable) continue;
    const NextHop& hop = route.hops.at(0);
    lines.push_back(fmt::format(
        "{} {} {} {} {} {} {} {}", route.table, NameOf(route.type), route.to.ToString(),
        route.metric, route.scope, route.preferred_source.value_or(IpAddress{}).ToString(),
        FindLink(host.links, hop.link)->name, hop.gateway.value_or(IpAddress{}).ToString()));
  }
  return lines;
}

TEST(FabricFileTest, MakesWhatLinuxMadeOfTheSameConfiguration) {
  const Host real = Must(ReadSnapshot(Must(ReadFile(kSnapshot)), kSnapshot));
  const Description description = Parse(R"(
    [[host]]
    name = "node-a"
    link = [{ name = "mgmt0", addresses = ["203.0.113.129/26"] }]
    route = [{ to = "2001:db8:1::/64", via = "2001:db8::fe" }]
    [[host.port]]
    name = "mixed0/1"
    protocol = "infiniband"
    pkeys = [0xffff, 0x8001, 0, 0x0002]
    addresses = ["192.0.2.1/25"]
    child = [{ pkey = 2, addresses = ["192.0.2.129/25"] }]
    [[host.port]]
    name = "mixed0/2"
    protocol = "roce"
    netdev = "e0"
    addresses = ["198.51.100.1/25", "2001:db8::1/64"]
    [[host.port]]
    name = "rxe0/1"
    protocol = "roce"
    roce_versions = [2]
    netdev = "e1"
    addresses = ["198.51.100.2/25"]
    vlan = [{ id = 100, addresses = ["198.51.100.129/25"] }]
    [[host.port]]
    name = "siw0/1"
    protocol = "iWARP"
    netdev = "e2"
    addresses = ["203.0.113.1/25"])");
  const Host& made = description.hosts.at(0).host;
  EXPECT_THAT(IpLines(made), UnorderedElementsAreArray(IpLines(real)));
  std::vector<Rule> rules = real.ip->rules;
  std::erase_if(rules, [](const Rule& rule) { return rule.from.has_value(); });
  EXPECT_EQ(made.ip->rules, rules);

  for (const Link& expected : real.links) {
    const Link& link = *FindLink(made.links, expected.name);
    EXPECT_EQ(std::tie(link.arp_type, link.mtu, link.broadcast),
              std::tie(expected.arp_type, expected.mtu, expected.broadcast))
        << link.name;
  }
  for (const Port& expected : real.table.ports) {
    Port port = *FindPort(made.table, expected.Name());
    if (!expected.caps.Get(Cap::kGrhRequired)) port.caps.Set(Cap::kGrhRequired, std::nullopt);
    const auto facts = [](const Port& of) {
      return std::tuple(of.caps, of.netdevs, of.pkeys, of.gids.size(), of.device.index,
                        of.device.node_type, DefaultGidType(of));
    };
    EXPECT_EQ(facts(port), facts(expected)) << port.Name();
    EXPECT_EQ(port.mtu, expected.mtu.value_or(*port.mtu)) << port.Name();
  }
}

TEST(FabricFileTest, BuildsInTwoHostsOnThreeWires) {
  const Description builtin = BuiltinFabric();
  EXPECT_EQ(Must(LoadFabric("builtin")), builtin);
  EXPECT_THAT(builtin.wires, ElementsAre(Wire{"ib"}, Wire{"roce"}, Wire{"iwarp"}));
  const HostDescription& b = *Must(HostNamed(builtin, "b"));
  EXPECT_THAT(b.wires, ElementsAre(Pair("iwarp0/1", "iwarp"), Pair("mixed0/1", "ib"),
                                   Pair("mixed0/2", "roce")));
  EXPECT_EQ(b.settings.devices.at("mixed0").ack_delay, 15);
  const std::vector<Port>& ports = b.host.table.ports;
  EXPECT_THAT(Gids(ports.at(0)), ElementsAre("0 250:2:5:: iwarp eth1"));
  EXPECT_THAT(Gids(ports.at(1)), ElementsAre("0 fe80::250:2:0:1 ib -"));
  EXPECT_THAT(
      Gids(ports.at(2)),
      ElementsAre("0 fe80::50:ff:fe02:4 roce_v1 eth0", "1 fe80::50:ff:fe02:4 roce_v2 eth0",
                  "2 ::ffff:198.51.100.2 roce_v1 eth0", "3 ::ffff:198.51.100.2 roce_v2 eth0",
                  "4 2001:db8::2 roce_v1 eth0", "5 2001:db8::2 roce_v2 eth0"));
  EXPECT_EQ(std::pair(ports.at(1).lid, ports.at(1).sm_lid),
            std::pair(std::optional(3), std::optional(1)));
  EXPECT_EQ(ports.at(0).device.read_depth->incoming, 128);
}

class SampleTest : public testing::Test {
 protected:
  const Description sample = Must(LoadFabric(kSample));
  const HostDescription& node = sample.hosts.at(0);
  const HostDescription& captured = sample.hosts.at(1);
};

TEST_F(SampleTest, IsFitToRun) {
  Must(Validate(sample));
  Must(Validate(BuiltinFabric()));
}

TEST_F(SampleTest, GivesWiresAndChanges) {
  using enum Change::Kind;
  EXPECT_EQ(sample.seed, 42U);
  EXPECT_THAT(sample.wires,
              ElementsAre(Wire{"subnet"}, Wire{"rack1",
                                               {Ip("198.51.100.126"), Ip("2001:db8::fe")},
                                               {0.01, 0.02, 1, 500us, "captured", 512}}));
  EXPECT_THAT(sample.changes,
              ElementsAre(TimedChange{0s, {kPortUp, "node1.example", "tri0/1"}},
                          TimedChange{250ms, {kPortDown, "node1.example", "tri0/2"}},
                          TimedChange{2s, {kRemoveDevice, "captured", "rxe0"}},
                          TimedChange{60s, {kRestoreDevice, "captured", "rxe0"}},
                          TimedChange{2min, {kSilenceHost, "captured"}},
                          TimedChange{3min, {kResumeHost, "captured"}}));
}

TEST_F(SampleTest, GivesSettings) {
  cma::Settings expected{.first_ephemeral_port = 50000, .last_ephemeral_port = 50009};
  expected.quirks.Set(cma::Quirk::kNoAfIbOnRoce, false);
  expected.devices["tri0"] = {.ack_delay = 12,
                              .mpa = {.peer_to_peer = true,
                                      .crc = true,
                                      .private_data_limit = 512,
                                      .rtr_kinds = {.send = true}}};
  EXPECT_EQ(node.settings, expected);
  EXPECT_EQ(captured.settings.quirks, expected.quirks);
  EXPECT_EQ(captured.settings.devices.at("siw0").mpa.revision, 1);
  EXPECT_EQ(node.port_options.at("tri0/2"), PortOptions{.xrc = false});
  EXPECT_THAT(captured.port_options,
              ElementsAre(Pair("siw0/1", PortOptions{.lax_read_sink = true})));
}

TEST_F(SampleTest, GivesPortsAndLinks) {
  const std::vector<Port>& ports = node.host.table.ports;
  const auto show_port = [](const Port& port) {
    return fmt::format("{} {} {} {} {} {}", port.Name(), NameOf(port.protocol), NameOf(*port.state),
                       *port.mtu, *port.lanes, port.device.read_depth->outgoing);
  };
  EXPECT_THAT(Each(ports, show_port),
              ElementsAre("tri0/1 infiniband init 1024 4X FDR 16",
                          "tri0/2 roce active 4096 4X EDR 16", "tri0/3 iwarp down 1024 4X EDR 16"));
  EXPECT_THAT(ports[0].pkeys,
              ElementsAre(PkeyEntry{0, {0xffff}}, PkeyEntry{2, {0x0002}}, PkeyEntry{3, {0x8003}}));
  EXPECT_FALSE(ports[0].Has(Cap::kIbSmi));
  EXPECT_TRUE(ports[0].Has(Cap::kGrhRequired));
  const auto show_link = [](const Link& link) { return fmt::format("{} {}", link.name, link.mtu); };
  EXPECT_THAT(Each(node.host.links, show_link),
              ElementsAre("lo 65536", "ibp1 1020", "ibp1.8002 1020", "storage 1020", "eth1 4200",
                          "vlan100 4200", "eth2 1500", "eth0 1000", "eth0.7 1000"));
  EXPECT_EQ(Must(ReadSnapshot(WriteSnapshot(node.host), "copy")), node.host);
}

TEST_F(SampleTest, GivesRoutesThatResolve) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"192.0.2.139", "tri0/1 ibp1.8002 192.0.2.138 ib"},
      {"198.51.100.2", "tri0/2 eth1 198.51.100.10 roce_v1"},
      {"203.0.113.250", "tri0/2 eth1 198.51.100.11 roce_v1"},
      {"203.0.113.200", "tri0/2 vlan100 198.51.100.138 roce_v1"},
      {"2001:db8:1::1", "tri0/2 eth1 2001:db8::10 roce_v1"},
      {"203.0.113.1", "tri0/3 eth2 203.0.113.10 iwarp"}};
  for (const auto& [destination, expected] : cases) {
    const Path path = Must(Resolve(node.host, Ip(destination)));
    EXPECT_EQ(fmt::format("{} {} {} {}", path.port.Name(), *path.netdev, ToString(path.source),
                          NameOf(*path.gid->type)),
              expected);
  }
  EXPECT_THAT(Resolve(node.host, Ip("203.0.113.139")), FailsWith(ErrorCode::kNoRdmaPort, "eth0"));
}

TEST_F(SampleTest, CompletesAHostFromASnapshot) {
  EXPECT_EQ(captured.host.name, "captured");
  EXPECT_THAT(captured.wires, ElementsAre(Pair("mixed0/1", "subnet"), Pair("rxe0/1", "rack1")));
  const Port& port = captured.host.table.ports.at(0);
  EXPECT_NE(port.lid, node.host.table.ports.at(0).lid);
  EXPECT_EQ(port.mtu, 4096);
  EXPECT_EQ(port.device.read_depth->outgoing, 128);
  EXPECT_EQ(port.device.node_guid, Guid::Parse("0200:c0ff:ee00:0000"));
  EXPECT_EQ(captured.host.table.ports.at(1).mtu, 1024);
}

TEST(FabricFileTest, TakesASnapshotsLimitOnLockedMemoryUnlessItIsExemptOrReplaced) {
  const TemporaryDirectory directory = Must(TemporaryDirectory::Create());
  for (const std::string exempt : {"false", "true"}) {
    std::string snapshot = WriteSnapshot(BuiltinFabric().hosts.at(0).host);
    snapshot.insert(1, R"("facts": {"memory_lock": {"soft": 65536, "exempt": )" + exempt + "}},");
    Must(ReplaceFile(directory.path() / (exempt + ".json"), snapshot));
  }
  const Description description = Parse(R"(host = [
      { name = "limited", snapshot = "false.json" },
      { name = "exempt", snapshot = "true.json", wires = {} },
      { name = "raised", snapshot = "false.json", wires = {}, memlock = "1MiB" },
      { name = "lifted", snapshot = "false.json", wires = {}, memlock = "unlimited" }])",
                                        directory.path() / "test.toml");
  std::vector<std::optional<std::uint64_t>> limits(description.hosts.size());
  std::ranges::transform(description.hosts, limits.begin(), &HostDescription::memory_lock);
  EXPECT_THAT(limits, ElementsAre(65536, std::nullopt, 1 << 20, std::nullopt));
}

TEST(FabricFileTest, KeepsGuidsUniqueAmongCopiesOfItsOwnHosts) {
  const TemporaryDirectory directory = Must(TemporaryDirectory::Create());
  Must(ReplaceFile(directory.path() / "a.json", WriteSnapshot(BuiltinFabric().hosts.at(0).host)));
  const Description description = Parse(R"(host = [
      { name = "new", port = [{ name = "ib0/1", protocol = "infiniband" }] },
      { name = "copy1", snapshot = "a.json" },
      { name = "copy2", snapshot = "a.json", wires = {} }])",
                                        directory.path() / "test.toml");
  std::set<Guid> guids;
  for (const HostDescription& described : description.hosts) {
    for (const Port& port : described.host.table.ports) guids.insert(*port.device.node_guid);
  }
  EXPECT_EQ(guids.size(), 5U);
  EXPECT_EQ(description.hosts.at(1).wires, BuiltinFabric().hosts.at(0).wires);
}

TEST(FabricFileTest, ReadsTheManualsExample) {
  const std::string manual = Must(ReadFile("docs/fabric-files.md"));
  const std::size_t start = manual.find('\n', manual.find("```toml"));
  const Description example =
      Must(ParseFabric(manual.substr(start, manual.find("```", start) - start), "lan.toml"));
  EXPECT_EQ(Must(Resolve(example.hosts.at(0).host, Ip("192.0.2.2"))).port.Name(), "mlx5_0/1");
  EXPECT_EQ(example.changes.at(0).at, 5s);
}

TEST(FabricFileTest, ReadsAThousandHostsOfEightPorts) {
  std::string text;
  for (int host = 0; host < 1000; ++host) {
    text += fmt::format("[[host]]\nname = 'n{}'\n", host);
    for (int device = 12; device > 4; --device) {
      text += fmt::format(
          "[[host.port]]\nname = 'd{0}/1'\nprotocol = 'infiniband'\n"
          "addresses = ['2001:db8:{0}::{1}/64']\n",
          device, host + 1);
    }
  }
  const Description description = Parse(text);
  std::set<int> lids;
  std::set<Gid> gids;
  for (const HostDescription& described : description.hosts) {
    for (const Port& port : described.host.table.ports) {
      lids.insert(*port.lid);
      gids.insert(port.gids.at(0).gid);
    }
  }
  EXPECT_EQ(lids.size(), 8000U);
  EXPECT_EQ(gids.size(), 8000U);
  const Port& first = description.hosts.back().host.table.ports.front();
  EXPECT_EQ(first.Name(), "d5/1");
  EXPECT_EQ(first.device.index, 7);
  EXPECT_THAT(HostNamed(description, "x").error().remedy, testing::EndsWith("n22 or 977 more"));
}

TEST(ClusterTest, HasLikeHostsWithAPortOnEachRail) {
  const Description cluster = Must(LoadFabric("roce:300x2"));
  Must(Validate(cluster));
  EXPECT_EQ(cluster.hosts.size(), 300U);
  const HostDescription& last = *Must(HostNamed(cluster, "n300"));
  EXPECT_THAT(last.wires, ElementsAre(Pair("hca0/1", "rail0"), Pair("hca1/1", "rail1")));
  EXPECT_THAT(Gids(last.host.table.ports.at(1)),
              testing::Contains(testing::HasSubstr("::ffff:198.18.5.44 roce_v2")));
  EXPECT_EQ(Must(LoadFabric("infiniband:2")), Must(LoadFabric("infiniband:2x1")));
  EXPECT_EQ(Must(LoadFabric("iwarp:1x16")).wires.size(), 16U);
}

TEST(ClusterTest, RefusesOtherCounts) {
  for (const char* word : {"roce:", "roce:0", "roce:1001", "roce:2x", "roce:x2", "roce:2x17",
                           "roce:2x2x2", "roce:-1", "roce:99999999999"}) {
    const Result<Description> refused = LoadFabric(word);
    ASSERT_FALSE(refused) << word;
    EXPECT_THAT(refused.error().remedy, testing::HasSubstr("like roce:16x2")) << word;
  }
  EXPECT_EQ(LoadFabric("roce:2.toml").error().os_error, ENOENT);
}

}  // namespace
}  // namespace portcap::fabric
