// Who reaches whom, what the subnet administrator says, and which descriptions are refused.

#include <cerrno>
#include <cmath>
#include <functional>

#include "portcap/base/testing.h"
#include "portcap/fabric/file/file.h"
#include "portcap/fabric/subnet_admin.h"
#include "portcap/fabric/topology.h"
#include "portcap/fabric/validate.h"

namespace portcap::fabric {
namespace {

using ib::PathRecord;
using enum GidType;

constexpr char kCampus[] = R"(
format = 1
wire = [{ name = "ib" }, { name = "east", routers = ["10.1.0.254"] },
        { name = "west", routers = ["10.2.0.254"] }, { name = "island" }]

[[host]]
name = "a"
route = [{ to = "default", via = "10.1.0.254" }]
link = [{ name = "plain", addresses = ["10.1.1.1/24"] }]
port = [
  { name = "ib/1", protocol = "infiniband", wire = "ib", pkeys = [0xffff, 1, 2, 0x8003], addresses = ["10.0.0.1/24"], child = [{ pkey = 1, addresses = ["10.0.1.1/24"] }, { pkey = 2, addresses = ["10.0.2.1/24"] }] },
  { name = "roce/1", protocol = "roce", wire = "east", addresses = ["10.1.0.1/24"], vlan = [{ id = 7, addresses = ["10.7.0.1/24"] }] },
  { name = "roce/2", protocol = "roce", wire = "island", netdev = "lone", addresses = ["10.9.0.1/24"] },
]

[[host]]
name = "b"
port = [
  { name = "ib/1", protocol = "infiniband", wire = "ib", pkeys = [0xffff, 0x8001, 2], rate = 40, mtu = 2048, addresses = ["10.0.0.2/24"], child = [{ pkey = 1, addresses = ["10.0.1.2/24"] }, { pkey = 2, addresses = ["10.0.2.2/24"] }] },
  { name = "roce/1", protocol = "roce", wire = "east", addresses = ["10.1.0.2/24"], vlan = [{ id = 7, name = "vlan7", addresses = ["10.7.0.2/24"] }, { id = 8, addresses = ["10.7.0.8/24"] }] },
]

[[host]]
name = "c"
port = [
  { name = "roce/1", protocol = "roce", wire = "west", addresses = ["10.2.0.3/24"] },
  { name = "roce/2", protocol = "roce", wire = "island", addresses = ["10.3.0.3/24"] },
]
)";

constexpr std::size_t kA = 0;
constexpr std::size_t kB = 1;
constexpr std::size_t kC = 2;

IpAddress Ip(std::string_view text) { return IpAddress::Parse(text).value(); }

// A file cannot leave a port unplugged.
Description Campus() {
  Description campus = Must(ParseFabric(kCampus, "campus.toml"));
  campus.hosts[kA].wires.erase("roce/2");
  return campus;
}

class WiringTest : public testing::Test {
 protected:
  const Host& HostAt(std::size_t host) const { return campus_.hosts[host].host; }

  const FabricPort& At(std::size_t host, std::string_view port) const {
    return topology_.FabricPortOf(host, *FindPort(HostAt(host).table, port));
  }

  void TakeDown(const FabricPort& fabric_port) {
    Port port = *fabric_port.port;
    port.state = PortState::kDown;
    topology_.SetState(fabric_port.host, port, true);
  }

  Result<PathRecord> Ask(std::size_t from, std::size_t to, std::uint16_t pkey) const {
    return AnswerPathQuery(topology_, At(from, "ib/1"),
                           {.local_gid = At(from, "ib/1").port->gids[0].gid,
                            .remote_gid = At(to, "ib/1").port->gids[0].gid,
                            .pkey = {pkey}});
  }

  const Description campus_ = Campus();
  Topology topology_{campus_};
};

TEST_F(WiringTest, InfiniBandKeepsToTheTrueEntriesOfAPartition) {
  struct Case {
    std::string_view rule;
    std::size_t from, to;
    std::uint16_t pkey;
    int arrives_with;  // 0 if it does not.
  };
  constexpr Case kCases[] = {
      {"full members talk", kA, kB, 0xffff, 0xffff},
      {"a limited member reaches a full one", kA, kB, 0x0001, 0x8001},
      {"a full member reaches a limited one", kB, kA, 0x8001, 0x0001},
      {"limited members cannot talk", kA, kB, 0x0002, 0},
      {"claiming full membership does not help", kA, kB, 0x8002, 0},
      {"a limited member cannot reach itself", kA, kA, 0x0001, 0},
      {"a full one can", kA, kA, 0x8003, 0x8003},
      {"the receiver must be a member", kA, kB, 0x8003, 0},
      {"and so must the sender", kB, kA, 0x8003, 0},
  };
  for (const Case& c : kCases) {
    const auto lid = static_cast<std::uint16_t>(*At(c.to, "ib/1").port->lid);
    const auto arrival =
        topology_.Follow(At(c.from, "ib/1"), {.remote_lid = lid, .pkey = {c.pkey}});
    EXPECT_EQ(arrival ? arrival->path.pkey.value : 0, c.arrives_with) << c.rule;
  }
}

TEST_F(WiringTest, InfiniBandGoesByLidAndChecksTheGidOfAGlobalHeader) {
  PathRecord path = Must(Ask(kA, kB, 0xffff));
  const Arrival arrival = topology_.Follow(At(kA, "ib/1"), path).value();
  EXPECT_EQ(arrival.fabric_port, &At(kB, "ib/1"));
  EXPECT_EQ(arrival.path, path.Reversed());

  path.remote_gid = path.local_gid;
  EXPECT_TRUE(topology_.Follow(At(kA, "ib/1"), path));
  path.hop_limit = 1;
  EXPECT_FALSE(topology_.Follow(At(kA, "ib/1"), path));
  EXPECT_FALSE(topology_.Follow(At(kA, "ib/1"), {.remote_lid = 999}));
}

TEST_F(WiringTest, RoceGoesByGidVlanAndRouter) {
  struct Case {
    std::string_view rule;
    std::size_t host;
    std::string_view port, netdev, from, to;
    GidType type;
    std::string_view arrives_on;
  };
  constexpr Case kCases[] = {
      {"one wire", kA, "roce/1", "eth0", "10.1.0.1", "10.1.0.2", kRoceV2, "eth0"},
      {"v1 on one wire", kA, "roce/1", "eth0", "10.1.0.1", "10.1.0.2", kRoceV1, "eth0"},
      {"nobody's GID", kA, "roce/1", "eth0", "10.1.0.1", "10.1.0.9", kRoceV2, ""},
      {"one VLAN", kA, "roce/1", "eth0.7", "10.7.0.1", "10.7.0.2", kRoceV2, "vlan7"},
      {"another VLAN", kA, "roce/1", "eth0.7", "10.7.0.1", "10.7.0.8", kRoceV2, ""},
      {"a router", kA, "roce/1", "eth0", "10.1.0.1", "10.2.0.3", kRoceV2, "eth0"},
      {"v1 is not routed", kA, "roce/1", "eth0", "10.1.0.1", "10.2.0.3", kRoceV1, ""},
      {"no router at the far end", kA, "roce/1", "eth0", "10.1.0.1", "10.3.0.3", kRoceV2, ""},
      {"no route at the near end", kC, "roce/1", "eth0", "10.2.0.3", "10.1.0.1", kRoceV2, ""},
      {"itself, without a wire", kA, "roce/2", "lone", "10.9.0.1", "10.9.0.1", kRoceV2, "lone"},
      {"its host's other port", kA, "roce/1", "eth0", "10.1.0.1", "10.9.0.1", kRoceV2, "lone"},
      {"nobody else, without a wire", kA, "roce/2", "lone", "10.9.0.1", "10.1.0.2", kRoceV2, ""},
  };
  for (const Case& c : kCases) {
    const FabricPort& from = At(c.host, c.port);
    const auto arrival = topology_.Follow(from, {.local_gid = Ip(c.from).ToGid(),
                                                 .remote_gid = Ip(c.to).ToGid(),
                                                 .gid_type = c.type,
                                                 .netdev = std::string(c.netdev)});
    EXPECT_EQ(arrival ? *arrival->path.netdev : "", c.arrives_on) << c.rule;
    if (c.type == kRoceV1) continue;
    const auto by_ip = topology_.Follow(from, Ip(c.from), Ip(c.to));
    EXPECT_EQ(by_ip ? by_ip->fabric_port : nullptr, arrival ? arrival->fabric_port : nullptr)
        << c.rule;
  }
}

TEST_F(WiringTest, NeighboursShareAWireAndAVlanOrPartition) {
  struct Case {
    std::string_view rule, link, address, link_of_b;
  };
  constexpr Case kCases[] = {
      {"one wire", "eth0", "10.1.0.2", "eth0"},
      {"one VLAN", "eth0.7", "10.7.0.2", "vlan7"},
      {"another VLAN", "eth0.7", "10.7.0.8", ""},
      {"another wire", "eth0", "10.2.0.3", ""},
      {"another wire's router", "eth0", "10.2.0.254", ""},
      {"a link without a port", "plain", "10.1.0.2", ""},
      {"full members", "ib0", "10.0.0.2", "ib0"},
      {"a limited and a full member", "ib0.8001", "10.0.1.2", "ib0.8001"},
      {"limited members", "ib0.8002", "10.0.2.2", ""},
      {"another partition", "ib0", "10.0.1.2", ""},
  };
  const auto find = [&](std::string_view link, std::string_view address) {
    const auto found = topology_.FindNeighbour(kA, *FindLink(HostAt(kA).links, link), Ip(address));
    return found ? found->ToString() : "";
  };
  for (const Case& c : kCases) {
    const Link* holder = FindLink(HostAt(kB).links, c.link_of_b);
    EXPECT_EQ(find(c.link, c.address), holder ? holder->address.ToString() : "") << c.rule;
  }
  TakeDown(At(kB, "roce/1"));
  EXPECT_EQ(find("eth0", "10.1.0.2"), "");
  EXPECT_EQ(find("eth0", "10.1.0.254"), "02:ff:0a:01:00:fe");
  TakeDown(At(kA, "roce/1"));
  EXPECT_EQ(find("eth0", "10.1.0.254"), "");
}

TEST_F(WiringTest, APathIsAsGoodAsItsSlowerPort) {
  const PathRecord path = Must(Ask(kA, kB, 0x8002));
  EXPECT_EQ(path.local_lid, At(kA, "ib/1").port->lid);
  EXPECT_EQ(path.remote_lid, At(kB, "ib/1").port->lid);
  EXPECT_EQ(path.pkey, Pkey{0x8002});
  EXPECT_EQ(std::tuple(path.mtu, path.rate, path.packet_lifetime), std::tuple(4, 7, 16));
  const PathRecord to_itself = Must(Ask(kA, kA, 0xffff));
  EXPECT_EQ(std::tuple(to_itself.mtu, to_itself.rate), std::tuple(5, 16));

  EXPECT_EQ(Ask(kA, kB, 0x8003).error().os_error, EINVAL);
  TakeDown(At(kB, "ib/1"));
  EXPECT_EQ(Ask(kA, kB, 0xffff).error().os_error, EINVAL);
  EXPECT_EQ(Ask(kB, kA, 0xffff).error().os_error, ETIMEDOUT);
}

TEST_F(WiringTest, AGroupIsTheSameToAllMembers) {
  const Gid gid = *Gid::Parse("ff12:401b:8001::1");
  const cma::Group group = Must(AnswerJoin(At(kA, "ib/1"), {gid, {0x8001}}));
  EXPECT_EQ(std::tuple(group.qkey, group.rate), std::tuple(0x0b1b, 3));
  EXPECT_GE(group.lid, 0xc000);
  const cma::Group other = Must(AnswerJoin(At(kB, "ib/1"), {gid, {0x8001}, 77}));
  EXPECT_EQ(std::tuple(other.qkey, other.lid), std::tuple(77, group.lid));

  EXPECT_EQ(AnswerJoin(At(kB, "ib/1"), {gid, {0x8003}}).error().os_error, EINVAL);
  EXPECT_EQ(AnswerJoin(At(kB, "ib/1"), {Gid{}, kDefaultPkey}).error().os_error, EINVAL);
}

TEST(ValidateTest, NamesWhatIsWrong) {
  using D = Description;
  const auto first_port = [](D& d, int host) -> Port& { return d.hosts[host].host.table.ports[0]; };
  const std::pair<std::string, std::function<void(D&)>> cases[] = {
      {"has no host", [](D& d) { d.hosts.clear(); }},
      {"a host without a name", [](D& d) { d.hosts[0].host.name.reset(); }},
      {"two hosts named a", [](D& d) { d.hosts[1].host.name = "a"; }},
      {"two wires named ib", [](D& d) { d.wires[1].name = "ib"; }},
      {"routes of host a are unknown", [](D& d) { d.hosts[0].host.ip.reset(); }},
      {"no index of its own", [&](D& d) { first_port(d, 0).device.index.reset(); }},
      {"without a LID", [&](D& d) { first_port(d, 0).lid = 0; }},
      {"both have LID", [&](D& d) { first_port(d, 1).lid = first_port(d, 0).lid; }},
      {"both have GID", [&](D& d) { first_port(d, 1).gids = first_port(d, 0).gids; }},
      {"no wire \"x\"", [](D& d) { d.hosts[0].wires["ib/1"] = "x"; }},
      {"host a has no port \"x/1\"", [](D& d) { d.hosts[0].wires["x/1"] = "ib"; }},
      {"joins InfiniBand and Ethernet", [](D& d) { d.hosts[0].wires["roce/1"] = "ib"; }},
      {"no device \"x\"", [](D& d) { d.hosts[0].settings.devices["x"] = {}; }},
      {"ephemeral ports", [](D& d) { d.hosts[0].settings.last_ephemeral_port = 1; }},
      {"chance of nan to drop", [](D& d) { d.wires[0].faults.drop = std::nan(""); }},
      {"a delay of -1 ns", [](D& d) { d.wires[0].faults.delay = Duration(-1); }},
      {"no host \"x\"", [](D& d) { d.changes = {{.change = {.host = "x"}}}; }},
      {"before the", [](D& d) { d.changes = {{Duration(-1), {.host = "a", .target = "ib/1"}}}; }},
  };
  const Description campus = Campus();
  EXPECT_TRUE(Validate(campus));
  for (const auto& [words, spoil] : cases) {
    Description spoilt = campus;
    spoil(spoilt);
    EXPECT_THAT(Validate(spoilt), FailsWith(ErrorCode::kInvalidArgument, words));
  }
}

}  // namespace
}  // namespace portcap::fabric
