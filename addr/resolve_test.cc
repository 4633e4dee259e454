#include "portcap/addr/resolve.h"

#include <fmt/core.h>

#include "portcap/addr/lookup.h"
#include "portcap/addr/test_host.h"
#include "portcap/base/testing.h"

namespace portcap {
namespace {

using enum Protocol;

// The whole answer as lines of text.
std::string Explain(const Host& host, std::string_view to, std::string_view from) {
  std::optional<Address> source;
  if (!from.empty()) source = Must(LookUpAddress(from, host.links)).front();
  const Result<Path, NoPath> path =
      Resolve(host, Must(LookUpAddress(to, host.links)).front(), source);
  std::string text;
  if (path) {
    text = fmt::format("{} GID {} from {}", path->port.Name(), path->gid.value().index,
                       ToString(path->source));
    if (path->gateway) text += " via " + path->gateway->ToString();
    text += "\npkey " + (path->pkey ? path->pkey->ToString() : "none");
    if (path->pkey_entry) text += fmt::format(" at {}", path->pkey_entry->index);
    if (path->warnings.empty()) text += "\nno warning";
    for (const std::string& warning : path->warnings) text += "\nwarning: " + warning;
  }
  if (const std::optional<Error> error = path ? path->obstacle : Error(path.error())) {
    text += fmt::format("\n{}: {}\nremedy: {}", NameOf(error->code), error->cause, error->remedy);
  } else {
    text += "\nusable";
  }
  for (const Rejection& lost : path ? path->rejected : path.error().rejected) {
    text += fmt::format("\n{}{}: {}", lost.port,
                        lost.gid_index ? fmt::format(" {}", *lost.gid_index) : "", lost.reason);
  }
  return text;
}

struct Case {
  std::string_view to;
  std::string_view from;
  std::vector<std::string> says;
};

void ExpectAnswers(const Host& host, const std::vector<Case>& cases) {
  for (const Case& c : cases) {
    const std::string answer = Explain(host, c.to, c.from);
    for (const std::string& words : c.says) {
      EXPECT_THAT(answer, testing::HasSubstr(words)) << "to " << c.to << " from " << c.from;
    }
  }
}

// Two RoCE ports, and a management link that has the default route.
TestHost TwoRails(const std::string& second = "198.51.100.1") {
  TestHost host;
  host.AddLink("eth0", {"192.0.2.1/24", "2001:db8::1/64", "fe80::1/64"});
  host.AddLink("eth1", {second + "/24", "2001:db8:1::1/64"});
  host.AddLink("eno1", {"203.0.113.1/28"});
  host.AddRoute("0.0.0.0/0", "eno1", "203.0.113.9");
  host.AddPort("mlx5_0", kRoce, "eth0",
               {V1(0, "fe80::1", "eth0"), V2(1, "fe80::1", "eth0"), V1(2, "192.0.2.1", "eth0"),
                V2(3, "192.0.2.1", "eth0"), V2(5, "2001:db8::1", "eth0")});
  host.AddPort("mlx5_1", kRoce, "eth1", {V2(1, second, "eth1"), V2(2, "2001:db8:1::1", "eth1")});
  return host;
}

TEST(ResolveTest, PicksTheGidOfTheRoutesSourceAndSaysWhyNotTheOthers) {
  TestHost host = TwoRails();
  host.AddRoute("203.0.113.128/25", "eth0", "192.0.2.9");
  ExpectAnswers(host,
                {{"192.0.2.2",
                  "",
                  {"mlx5_0/1 GID 3 from 192.0.2.1\npkey 0xffff at 0\nno warning\nusable",
                   "mlx5_0/1 1: link-local", "mlx5_0/1 2: RoCE v1, and rdma_cm uses RoCE v2",
                   "mlx5_0/1 5: IPv6, and the destination is IPv4", "mlx5_1/1: it is on eth1"}},
                 {"2001:db8::2", "", {"mlx5_0/1 GID 5 from 2001:db8::1"}},
                 {"fe80::2%eth0", "", {"mlx5_0/1 GID 1 from fe80::1"}},
                 {"198.51.100.1", "", {"mlx5_1/1 GID 1 from 198.51.100.1"}},
                 {"192.0.2.2", "0.0.0.0", {"mlx5_0/1 GID 3"}},
                 {"203.0.113.130", "", {"GID 3 from 192.0.2.1 via 192.0.2.9", "no warning"}}});
  host.table.ports[0].configured_gid_type = GidType::kRoceV1;
  ExpectAnswers(host,
                {{"203.0.113.130", "", {"GID 2 from", "v1 cannot cross the router 192.0.2.9"}},
                 {"2001:db8::2", "", {"no_gid"}}});
}

TEST(ResolveTest, GivesTheCauseAndRemedyWhereThereIsNoPath) {
  TestHost host = TwoRails();
  host.AddRoute("203.0.113.64/26", "lo").type = RouteType::kProhibit;
  host.AddRoute("203.0.113.32/27", "lo");
  host.AddRoute("fe80::/64", "eno1");
  ExpectAnswers(
      host,
      {{"203.0.113.200",
        "",
        {"no_rdma_port: 203.0.113.200 is routed over eno1, which has no RDMA port",
         "(mlx5_0/1 is 192.0.2.1/24, mlx5_1/1 is 198.51.100.1/24)"}},
       {"192.0.2.2",
        "203.0.113.1",
        {"no_rdma_port: the source 203.0.113.1 is on eno1", "use 192.0.2.1 as the source"}},
       {"198.51.100.2",
        "192.0.2.1",
        {"mlx5_0/1 GID 3", "tried as a neighbour; mlx5_1/1 is in its subnet"}},
       {"2001:db8:2::1",
        "",
        {"no_route: no route to 2001:db8:2::1", "ip -6 route add", "mlx5_1/1: there is no route"}},
       {"203.0.113.65", "", {"no_route", "203.0.113.64/26 is marked prohibit"}},
       {"203.0.113.33", "", {"no_rdma_port", "no link holds it"}},
       {"fe80::2%eno1", "", {"no_route", "eno1 has no IPv6 address"}},
       {"192.0.2.2", "192.0.2.3", {"address_not_local: 192.0.2.3"}},
       {"192.0.2.2", "2001:db8::1", {"invalid_argument", "one family"}},
       {"fe80::2", "", {"invalid_argument", "fe80::2%NETDEV"}},
       {"127.0.0.1", "", {"to 127.0.0.1, a loopback address"}},
       {"192.0.2.2", "127.0.0.1", {"from 127.0.0.1, a loopback address"}},
       {"::", "", {"a wildcard address"}},
       {"233.252.0.1", "", {"a multicast address"}},
       {"255.255.255.255", "", {"a broadcast address"}}});
  host.table.ports[0].state = PortState::kDown;
  host.table.unread = {{"mlx5_9", "timed out"}};
  ExpectAnswers(host,
                {{"192.0.2.2",
                  "",
                  {"GID 3", "port_down", "ip link set eth0 up", "mlx5_9 was not considered"}}});
  host.ip.reset();
  ExpectAnswers(host, {{"192.0.2.2", "", {"no_route", "portcap snapshot"}}});
}

TEST(ResolveTest, AssumesNoLayoutOfTheGidTable) {
  const std::pair<std::vector<GidEntry>, std::string> tables[] = {
      {{V2(0, "fe80::1", "net1"), V2(1, "192.0.2.6", "net1")}, "GID 1 from"},
      {{V1(4, "192.0.2.6", "net1"), V2(5, "192.0.2.6", "net1")}, "GID 5 from"},
      {{V1(6, "192.0.2.6", "net1"), V2(7, "192.0.2.6", "net1"), V2(9, "fe80::1", "net1")},
       "GID 7 from"},
      {{V2(3, "192.0.2.6", "vxlan0"), V2(5, "192.0.2.6", "net1")},
       "3: the same address, but on vxlan0"},
      {{V2(1, "fe80::1", "net1"), V2(3, "2001:db8::5", "net1")},
       "no_gid: the route leaves by net1, over mlx5_0/1, but it has no GID for 192.0.2.6"},
      {{}, "mlx5_0/1 is active, but has no netdev here: add a macvlan"}};
  for (const auto& [gids, words] : tables) {
    TestHost pod;
    pod.AddLink("net1", {"192.0.2.6/24"});
    pod.AddPort("mlx5_0", kRoce, std::nullopt, gids);
    ExpectAnswers(pod, {{"192.0.2.7", "", {words}}});
  }
}

TEST(ResolveTest, TwoPortsInOneSubnetGoByRouteOrderSourceOrRule) {
  TestHost host = TwoRails("192.0.2.12");
  ExpectAnswers(host, {{"192.0.2.99", "", {"mlx5_0/1 GID 3"}},
                       {"192.0.2.99", "192.0.2.12", {"mlx5_1/1 GID 1", "no warning"}}});
  host.AddRoute("192.0.2.0/24", "eth1").table = 100;
  host.AddRule({.priority = 5, .other_traffic = true, .action = RuleAction::kBlackhole});
  host.AddRule({.priority = 6, .to = Net("192.0.2.64/26"), .target = 100});
  host.AddRule({.priority = 7, .to = Net("192.0.2.128/25"), .action = RuleAction::kProhibit});
  ExpectAnswers(host, {{"192.0.2.99", "", {"mlx5_1/1 GID 1"}},
                       {"192.0.2.9", "", {"mlx5_0/1 GID 3"}},
                       {"192.0.2.129", "", {"rule 7 says prohibit"}}});
}

TEST(ResolveTest, NamesWhatElseTheKernelMayPick) {
  TestHost host = TwoRails();
  host.AddRoute("203.0.113.128/25", "eno1", "203.0.113.9")
      .hops.push_back({host.IndexOf("eth0"), Ip("192.0.2.9")});
  host.AddRoute("0.0.0.0/0", "eth1", "198.51.100.9");
  ExpectAnswers(
      host, {{"203.0.113.130",
              "",
              {"mlx5_0/1 GID 3",
               "multipath, and the kernel may instead fail: 203.0.113.130 is routed over eno1"}},
             {"203.0.113.130", "192.0.2.1", {"via 192.0.2.9", "no warning"}},
             {"203.0.113.100", "", {"mlx5_1/1 GID 1", "may instead fail"}}});
}

TEST(ResolveTest, Ipv6RanksRoutesAsLinuxDoes) {
  TestHost host = TwoRails();
  host.AddRoute("2001:db8:2::/48", "eth0", "fe80::9");
  host.AddRoute("2001:db8:2::/48", "eth1", "fe80::a").preference = 1;
  host.AddRoute("2001:db8:2:1::/64", "eth0");
  host.AddRoute("2001:db8:2:1::/64", "eth0").from = Net("2001:db8:9::/64");
  host.AddRoute("2001:db8:3::/48", "lo").type = RouteType::kUnreachable;
  host.AddRoute("2001:db8:3::/48", "eth0").table = 100;
  host.AddRule({.family = Family::kInet6,
                .priority = 1,
                .target = kMainTable,
                .suppress_prefix_length = 48});
  host.AddRule({.family = Family::kInet6, .priority = 2, .target = 100});
  ExpectAnswers(host, {{"2001:db8:2::1",
                        "2001:db8::1",
                        {"via fe80::a", "the source is on eth0, but the route leaves by eth1"}},
                       {"2001:db8:2:1::1", "", {"mlx5_1/1 GID 2"}},
                       {"2001:db8:3::1", "", {"marked unreachable"}}});
}

TEST(ResolveTest, ABondGoesByTheMemberThatHasItsGid) {
  TestHost host;
  const int bond = host.AddLink("bond0", {"192.0.2.1/24"}).index;
  host.links.back().kind = "bond";
  for (const char* member : {"eth1", "eth3"}) host.AddLink(member).master = bond;
  host.AddPort("mlx5_1", kRoce, "eth1", {});
  host.AddPort("mlx5_3", kRoce, "eth3", {V2(1, "192.0.2.1", "bond0")});
  ExpectAnswers(
      host,
      {{"192.0.2.2", "", {"mlx5_3/1 GID 1", "mlx5_1/1: it is not the active member of bond0"}}});
}

TEST(ResolveTest, IwarpGoesByNetdevOrOnOlderKernelsByMac) {
  TestHost host;
  const HardwareAddress mac{{2, 0, 0, 0, 0, 1}};
  host.AddLink("eth0", {"192.0.2.1/24"}).address = mac;
  for (const auto& [kind, address] :
       {std::pair("vlan", "198.51.100.1/24"), std::pair("ipvlan", "203.0.113.1/24")}) {
    Link& upper = host.AddLink(kind, {address});
    upper.kind = kind;
    upper.parent = 2;
    upper.address = mac;
  }
  host.AddPort("siw0", kIwarp, "eth0", {{0, Ip("200:0:1::").ToGid(), GidType::kIwarp, "eth0"}});
  host.AddPort("rxe0", kRoce, "eth0", {V2(1, "192.0.2.1", "eth0")});
  host.AddPort("efa0", kEfa, std::nullopt, {});
  ExpectAnswers(host, {{"192.0.2.2",
                        "",
                        {"siw0/1 GID 0", "pkey none",
                         "rxe0/1: it matches too, but rdma_cm tries siw0/1 first",
                         "efa0/1: it has no connection manager"}},
                       {"198.51.100.2", "", {"siw0/1 GID 0"}},
                       {"203.0.113.2", "", {"no_gid", "iWARP serves only eth0 and its VLANs"}},
                       {"ib:200:0:1::", "", {"siw0/1: AF_IB addresses do not apply"}}});
  host.table.ports[0].gids[0].netdev.reset();
  ExpectAnswers(host, {{"203.0.113.2", "", {"siw0/1 GID 0"}}});
  host.table.ports[0].gids[0].gid = Ip("200:0:2::").ToGid();
  host.table.ports.resize(1);
  ExpectAnswers(host, {{"192.0.2.2", "", {"no_gid", "matches iWARP by MAC address"}}});
}

TestHost Partitioned() {
  TestHost host;
  host.AddIpoib("ib0", 0xffff, {});
  host.AddIpoib("ib0.8012", 0x8012, {"192.0.2.1/26"});
  host.AddIpoib("ib0.8123", 0x8123, {"192.0.2.65/26"});
  host.AddIpoib("ib0.8003", 0x8003, {"192.0.2.129/26"});
  host.AddLink("eth0", {"198.51.100.1/24"});
  host.AddPort("ib", kInfiniBand, std::nullopt, {{0, Ip("fe80::1").ToGid(), GidType::kIb}})
      .pkeys = {{0, Pkey{0x7fff}}, {1, Pkey{0x0012}}, {2, Pkey{0x8012}}, {4, Pkey{0x0123}}};
  host.AddPort("roce", kRoce, "eth0", {V2(1, "198.51.100.1", "eth0")});
  return host;
}

TEST(ResolveTest, IpoibTakesMembershipFromThePortsTable) {
  TestHost host = Partitioned();
  ExpectAnswers(
      host,
      {{"192.0.2.2",
        "",
        {"ib/1 GID 0", "pkey 0x8012 at 2\nno warning\nusable", "roce/1: it is Ethernet"}},
       {"192.0.2.66", "", {"pkey 0x8123 at 4", "limited member of partition 0x0123", "usable"}},
       {"192.0.2.130", "", {"pkey 0x8003\n", "no_pkey: ib/1 is not in partition 0x0003"}},
       {"198.51.100.2", "", {"roce/1 GID 1", "ib/1: it is InfiniBand"}}});
  host.table.ports[0].state = PortState::kInit;
  ExpectAnswers(host, {{"192.0.2.2", "", {"port_down", "start a subnet manager"}}});
}

TEST(ResolveTest, PointsAtAnIpoibInterfaceWithoutAnAddress) {
  TestHost host;
  host.AddIpoib("ib0", 0xffff, {});
  host.AddLink("eno1", {"198.51.100.1/24"});
  host.AddPort("mlx5_0", kInfiniBand, std::nullopt, {{0, Ip("fe80::1").ToGid(), GidType::kIb}});
  ExpectAnswers(
      host,
      {{"198.51.100.7", "", {"routed over eno1", "mlx5_0/1 is active, but ib0 has no address"}}});
}

TEST(ResolveTest, AfIbWorksOnInfiniBandAndIsRefusedOnRoce) {
  ExpectAnswers(Partitioned(),
                {{"ib:fe80::2%0x8012",
                  "",
                  {"ib/1 GID 0 from ib:fe80::1%0x8012", "pkey 0x8012 at 2", "usable"}},
                 {"ib:fe80::2", "ib:fe80::1%0x8123", {"pkey 0x8123 at 4"}},
                 {"ib:fe80::2%0x8003", "", {"no_rdma_port", "ib/1: it is not in partition 0x0003"}},
                 {"ib:2001:db8::2", "", {"ib/1: none of its GIDs has that subnet prefix"}},
                 {"ib:fe80::2", "ib:fe80::3", {"address_not_local"}},
                 {"ib:::ffff:198.51.100.2",
                  "",
                  {"unsupported", "AF_IB over RoCE", "use the IP address 198.51.100.2"}}});
}

}  // namespace
}  // namespace portcap
