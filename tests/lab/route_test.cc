// `portcap ports` and `portcap route` against literal values, the kernel and sysfs.

#include <fmt/core.h>

#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/tests/lab/fixture.h"

namespace portcap::lab {
namespace {

using testing::HasSubstr;
using Text = std::optional<std::string>;

struct Case {
  std::string destination;
  std::string source;    // Empty for none.
  std::string expected;  // "PORT NETDEV SOURCE GID_INDEX GID_TYPE [PKEY] [via GATEWAY] [ERROR]"
};

std::string Digest(const std::string& json) {
  Words words;
  const auto add = [&](std::string_view key, const std::string& before = "") {
    if (const Text value = FieldOf<Text>(json, key)) words.push_back(before + *value);
  };
  for (const char* key : {"port", "netdev", "source"}) add(key);
  if (!words.empty()) words.push_back(std::to_string(FieldOf<int>(json, "gid_index")));
  add("gid_type");
  add("pkey");
  add("gateway", "via ");
  if (const auto error = FieldOf<std::optional<Error>>(json, "error")) {
    words.emplace_back(NameOf(error->code));
  }
  return Join(words, " ");
}

// In the form that `rdmacm_peer resolve` prints.
std::string Choice(const std::string& json) {
  const auto text = [&](std::string_view key) { return FieldOf<std::string>(json, key); };
  if (!FieldOf<Text>(json, "port")) return "fails";
  const std::string choice = text("port") + " " + text("source");
  return text("protocol") == "iwarp" ? choice : choice + " " + text("gid") + " " + text("pkey");
}

std::string Sysfs(const std::string& port, const std::string& file) {
  const std::vector<std::string_view> parts = Split(port, '/');
  const std::string path =
      fmt::format("/sys/class/infiniband/{}/ports/{}/{}", parts[0], parts[1], file);
  return std::string(Trim(Must(ReadFile(path))));
}

void ExpectSysfsAgrees(const std::string& json) {
  const Text port = FieldOf<Text>(json, "port");
  if (!port) return;
  const std::string slot = std::to_string(FieldOf<int>(json, "gid_index"));
  EXPECT_EQ(Gid::Parse(Sysfs(*port, "gids/" + slot)), FieldOf<Gid>(json, "gid"));
  if (FieldOf<std::string>(json, "protocol") != "roce") return;
  EXPECT_EQ(Sysfs(*port, "gid_attrs/ndevs/" + slot), FieldOf<std::string>(json, "netdev"));
  EXPECT_EQ(Sysfs(*port, "gid_attrs/types/" + slot),
            FieldOf<std::string>(json, "gid_type") == "roce_v2" ? "RoCE v2" : "IB/RoCE v1");
}

// The live answer to each, once it has been checked against all but the kernel.
Words Answer(const std::vector<Case>& cases) {
  EXPECT_EQ(Finish(PortcapCommand({"snapshot", "-o", "/run/host.json"})).status, 0);
  Words answers;
  for (const Case& c : cases) {
    SCOPED_TRACE(fmt::format("{} from {}", c.destination, c.source));
    Words command = PortcapCommand({"route", c.destination, "--json"});
    if (!c.source.empty()) command.insert(command.end(), {"--from", c.source});
    const ProcessResult live = Finish(command);
    EXPECT_EQ(Digest(live.output), c.expected) << live.output;
    EXPECT_EQ(live.status, FieldOf<std::optional<Error>>(live.output, "error") ? 1 : 0);
    ExpectSysfsAgrees(live.output);
    command.insert(command.end(), {"--snapshot", "/run/host.json"});
    const ProcessResult stored = Finish(command);
    EXPECT_EQ(stored.output, live.output);
    EXPECT_EQ(stored.status, live.status);
    answers.push_back(live.output);
  }
  return answers;
}

void ExpectRoutes(const std::vector<Case>& cases) {
  Words question = PeerCommand({"resolve"});
  for (const Case& c : cases)
    question.insert(question.end(), {c.destination, c.source.empty() ? "-" : c.source});
  std::string ours;
  for (const std::string& json : Answer(cases)) ours += Choice(json) + "\n";
  EXPECT_EQ(ours, Finish(question).output) << "librdmacm chose otherwise";
}

// librdmacm cannot use a device without a verbs provider, so this asks with an id of our own.
void ExpectMixedCardRoutes(const std::vector<Case>& cases) {
  const Words answers = Answer(cases);
  const Host host = ReadHost();
  for (std::size_t i = 0; i < cases.size(); ++i) {
    SCOPED_TRACE(fmt::format("{} from {}", cases[i].destination, cases[i].source));
    std::optional<Address> source;
    if (!cases[i].source.empty()) source = AddressOf(cases[i].source, host);
    const Result<CmId> id = AskKernel(AddressOf(cases[i].destination, host), source);
    if (!id) {
      EXPECT_EQ(Choice(answers[i]), "fails");
      continue;
    }
    const CmBinding binding = Must(id->QueryBinding());
    const std::string port = PortOf(host, binding);
    const Address own = Endpoint::FromSockaddr(binding.source).value().address;
    const auto ib =
        std::get<IbAddress>(Endpoint::FromSockaddr(Must(id->QueryGids()).source).value().address);
    // On RoCE the id's address has no pkey.
    const std::string pkey = port == "mixed0/1" ? ib.pkey.ToString() : Sysfs(port, "pkeys/0");
    EXPECT_EQ(Choice(answers[i]),
              fmt::format("{} {} {} {}", port,
                          FamilyOf(own) == Family::kIb ? ib.gid.ToString() : ToString(own),
                          ib.gid.ToString(), pkey));
    const Result<ib_uverbs_qp_attr> qp = id->QueryQpAttributes(IBV_QPS_INIT);
    EXPECT_EQ(FieldOf<std::optional<int>>(answers[i], "pkey_index"),
              qp ? std::optional<int>(qp->pkey_index) : std::nullopt);
  }
}

void ExpectConnectionUsesGid(const std::string& address, int index) {
  SCOPED_TRACE(address);
  Ends ends = ConnectToSelf(AddressOf(address, ReadHost()));
  for (Connection* end : {&ends.client, &ends.server}) {
    ibv_qp_attr attributes{};
    ibv_qp_init_attr unused{};
    ASSERT_EQ(ibv_query_qp(end->qp(), &attributes, IBV_QP_AV, &unused), 0);
    EXPECT_EQ(attributes.ah_attr.grh.sgid_index, index);
    EXPECT_EQ(end->path().gid.value().index, index);
  }
}

struct Row {
  std::string summary;
  std::map<std::string, bool> caps;
};

void Describe(Json& json, Row& row) {
  for (const char* key : {"name", "protocol", "link_layer", "state", "arp_type", "netdev"}) {
    std::string value;
    json.Field(key, value);
    row.summary += value + " ";
  }
  json.Field("caps", row.caps);
  for (const auto& [name, yes] : row.caps) row.summary += yes ? "+" + name : "";
}

using RouteTest = LabTest;

TEST_F(RouteTest, ShowsRxeAsRoceAndSiwAsIwarp) {
  AddDevices({"rxe0", "siw1"});
  const auto rows = FieldOf<std::vector<Row>>(Finish(PortcapCommand({"--json"})).output, "ports");
  ASSERT_EQ(rows.size(), 2);
  EXPECT_EQ(rows[0].summary,
            "rxe0/1 roce ethernet active ether d0 "
            "+af_ib+eth_ah+grh_required+ib_cm+ib_mad+ib_mgmt+roce_v2");
  EXPECT_EQ(rows[1].summary, "siw1/1 iwarp ethernet active ether d1 +iw_cm+read_inv");
  for (const Row& row : rows) EXPECT_EQ(row.caps.size(), NamesOf(Cap{}).size());
}

TEST_F(RouteTest, StackedLinksSharedSubnetsAndHoles) {
  AddDevices({"rxe0", "rxe1", "rxe2"});
  Ip(R"(link add link d0 name d0.5 arp off up type vlan id 5
        link add link d0 name mac0 arp off up type macvlan)");
  Ip(R"(address add 203.0.113.200/32 dev d0
        address add 192.0.2.11/24 dev d0
        address add 192.0.2.12/24 dev d1
        address add 198.51.100.1/25 dev d0.5
        address add 198.51.100.129/25 dev mac0
        address add 2001:db8::1/64 dev d2 nodad
        route add 203.0.113.0/25 dev d2
        address delete 203.0.113.200/32 dev d0
        address add fe80::1/64 dev d2 nodad)");
  AwaitGid("fe80::1");
  ASSERT_EQ(Gid::Parse(Sysfs("rxe0/1", "gids/1")), Gid{}) << "there is no hole";
  ExpectRoutes({
      {"192.0.2.99", "", "rxe0/1 d0 192.0.2.11 2 roce_v2 0xffff"},
      {"192.0.2.99", "192.0.2.12", "rxe1/1 d1 192.0.2.12 1 roce_v2 0xffff"},
      {"192.0.2.12", "", "rxe1/1 d1 192.0.2.12 1 roce_v2 0xffff"},
      {"198.51.100.2", "", "rxe0/1 d0.5 198.51.100.1 3 roce_v2 0xffff"},
      {"198.51.100.130", "", "rxe0/1 mac0 198.51.100.129 4 roce_v2 0xffff"},
      {"2001:db8::2", "", "rxe2/1 d2 2001:db8::1 1 roce_v2 0xffff"},
      {"fe80::2%d2", "", "rxe2/1 d2 fe80::1 2 roce_v2 0xffff"},
      {"203.0.113.2", "", "no_gid"},
      {"203.0.113.130", "", "no_route"},
      {"192.0.2.99", "192.0.2.13", "address_not_local"},
      {"127.0.0.1", "", "no_rdma_port"},
      {"192.0.2.99", "127.0.0.1", "no_rdma_port"},
  });
  ExpectConnectionUsesGid("192.0.2.11", 2);
  ExpectConnectionUsesGid("198.51.100.1", 3);
  ExpectConnectionUsesGid("2001:db8::1", 1);
  ExpectConnectionUsesGid("fe80::1%d2", 2);
}

TEST_F(RouteTest, GatewaysRulesAndNames) {
  AddDevices({"rxe0", "rxe1"});
  Ip(R"(link add name plain up type dummy
        address add 203.0.113.1/25 dev plain
        address add 192.0.2.1/25 dev d0
        address add 192.0.2.129/25 dev d1
        address add 2001:db8::1/64 dev d0 nodad
        route add default via 203.0.113.9
        route add 198.51.100.0/24 via 192.0.2.9
        route add 2001:db8:1::/64 via 2001:db8::9
        route add default via 192.0.2.139 table 100
        rule add pref 10 to 198.51.100.64/26 table 100
        rule add pref 20 from 192.0.2.129 table 100
        route add 203.0.113.128/26 via 192.0.2.140)");
  AwaitGid("2001:db8::1");
  ExpectRoutes({
      {"198.51.100.2", "", "rxe0/1 d0 192.0.2.1 1 roce_v2 0xffff via 192.0.2.9"},
      {"2001:db8:1::2", "", "rxe0/1 d0 2001:db8::1 2 roce_v2 0xffff via 2001:db8::9"},
      {"198.51.100.66", "", "rxe1/1 d1 192.0.2.129 1 roce_v2 0xffff via 192.0.2.139"},
      {"198.51.100.2", "192.0.2.129", "rxe1/1 d1 192.0.2.129 1 roce_v2 0xffff via 192.0.2.139"},
      // The source is found by one gateway's route, and then its rule names another.
      {"203.0.113.130", "", "rxe1/1 d1 192.0.2.129 1 roce_v2 0xffff via 192.0.2.139"},
      {"203.0.113.200", "", "no_rdma_port"},
  });
  EXPECT_THAT(Shell("ip route get 203.0.113.130 from 192.0.2.129 oif d1"),
              HasSubstr("via 192.0.2.139"));
  Ip("rule delete pref 10\nrule delete pref 20");

  // Of a name's addresses, the one that has a path is the answer.
  Shell(
      "printf '203.0.113.2 peer\\n192.0.2.130 peer\\n' >>/etc/hosts; echo multi on "
      ">/etc/host.conf");
  Answer({{"peer", "", "rxe1/1 d1 192.0.2.129 1 roce_v2 0xffff"}});
}

TEST_F(RouteTest, NexthopObjectsLinkGroupsAndIpv6SourceSettings) {
  AddDevices({"rxe0", "rxe1"});
  Ip(R"(link set d1 group 7
        address add 192.0.2.1/25 dev d0
        address add 192.0.2.129/25 dev d1
        nexthop add id 1 via 192.0.2.9 dev d0
        nexthop add id 2 via 192.0.2.139 dev d1
        nexthop add id 3 group 2
        route add 198.51.100.0/25 nhid 1
        route add 198.51.100.128/25 nhid 3
        route add 203.0.113.0/24 via 192.0.2.9
        route add 203.0.113.0/24 via 192.0.2.139 table 100
        rule add pref 10 table 100 suppress_ifgroup 7
        address add 2001:db8::1/64 dev d0 nodad
        address add 2001:db8:8000::1/64 dev d0 nodad
        route add 2001:db8:1::/48 via 2001:db8::9
        addrlabel add prefix 2001:db8:1::/48 label 99
        addrlabel add prefix 2001:db8:8000::/64 label 99
        address add 2001:db8:2::1/64 dev d1 nodad preferred_lft 0
        route add 2001:db8:3::/48 via 2001:db8:2::9)");
  Shell(R"(cd /proc/sys/net; echo 0 >ipv4/nexthop_compat_mode
           echo 1 >ipv6/conf/d1/use_oif_addrs_only)");
  AwaitGid("2001:db8:2::1");
  ExpectRoutes({
      {"198.51.100.2", "", "rxe0/1 d0 192.0.2.1 1 roce_v2 0xffff via 192.0.2.9"},
      {"198.51.100.130", "", "rxe1/1 d1 192.0.2.129 1 roce_v2 0xffff via 192.0.2.139"},
      {"203.0.113.2", "", "rxe0/1 d0 192.0.2.1 1 roce_v2 0xffff via 192.0.2.9"},
      {"2001:db8:1::2", "", "rxe0/1 d0 2001:db8:8000::1 3 roce_v2 0xffff via 2001:db8::9"},
      // d1's only address is deprecated, and would otherwise lose to one of d0's.
      {"2001:db8:3::2", "", "rxe1/1 d1 2001:db8:2::1 2 roce_v2 0xffff via 2001:db8:2::9"},
  });
  Ip(R"(rule delete pref 10
        addrlabel delete prefix 2001:db8:1::/48 label 99
        addrlabel delete prefix 2001:db8:8000::/64 label 99)");
  Shell("echo 1 >/proc/sys/net/ipv4/nexthop_compat_mode");
}

TEST_F(RouteTest, IwarpAndTwoDevicesOnOneLink) {
  AddDevices({"siw0", "rxe0", "rxe1", "siw1", "siw2"});
  Ip(R"(link add link d2 name d2.5 arp off up type vlan id 5
        link add link d2 name mac2 arp off up type macvlan
        address add 192.0.2.1/25 dev d0
        address add 198.51.100.1/25 dev d2.5
        address add 198.51.100.129/25 dev mac2
        address add 192.0.2.129/25 dev d1)");
  AwaitGid("192.0.2.129");
  ExpectRoutes({
      {"192.0.2.2", "", "siw0/1 d0 192.0.2.1 0 iwarp"},
      {"192.0.2.130", "", "rxe1/1 d1 192.0.2.129 1 roce_v2 0xffff"},
      {"198.51.100.2", "", "siw2/1 d2.5 198.51.100.1 0 iwarp"},
      {"198.51.100.130", "", "no_gid"},
  });
}

TEST_F(RouteTest, ABondGoesByItsActiveMember) {
  AddDevices({"rxe0", "rxe1"});
  Ip(R"(link add name bond0 arp off type bond mode active-backup
        link set d0 down
        link set d1 down
        link set d0 master bond0
        link set d1 master bond0
        link set bond0 up
        link set bond0 type bond active_slave d1
        address add 192.0.2.1/24 dev bond0
        link add name d2 up type dummy
        address add 198.51.100.1/24 dev d2)");
  Shell("rdma link add rxe2 type rxe netdev d2; ip address add 198.51.100.2/24 dev d2");
  AwaitGid("198.51.100.2");
  ExpectRoutes({{"192.0.2.2", "", "rxe1/1 bond0 192.0.2.1 1 roce_v2 0xffff"}});
}

TEST_F(RouteTest, AMixedCardAnswersPortByPort) {
  AddMixedCard();
  Ip(R"(link add link ib0 name ib0.8002 type ipoib pkey 0x8002
        link add link ib0 name ib0.8003 type ipoib pkey 0x8003
        link set ib0 arp off up
        link set ib0.8002 arp off up
        link set ib0.8003 arp off up
        address add 192.0.2.1/26 dev ib0
        address add 192.0.2.65/26 dev ib0.8002
        address add 192.0.2.129/26 dev ib0.8003
        address add 198.51.100.1/24 dev e0
        route add 203.0.113.0/24 via 198.51.100.9)");
  AwaitGid("198.51.100.1");
  ExpectMixedCardRoutes({
      {"192.0.2.2", "", "mixed0/1 ib0 192.0.2.1 0 ib 0xffff"},
      {"192.0.2.66", "", "mixed0/1 ib0.8002 192.0.2.65 0 ib 0x8002"},
      {"192.0.2.130", "", "mixed0/1 ib0.8003 192.0.2.129 0 ib 0x8003 no_pkey"},
      {"ib:fe80::5%0x8001", "", "mixed0/1 fe80::200:c0ff:ee00:1 0 ib 0x8001"},
      {"198.51.100.2", "", "mixed0/2 e0 198.51.100.1 3 roce_v2 0xffff"},
  });
  Shell(R"(cd /sys/kernel/config/rdma_cm; mkdir mixed0
           echo 'IB/RoCE v1' >mixed0/ports/2/default_roce_mode)");
  ExpectMixedCardRoutes({
      {"198.51.100.2", "", "mixed0/2 e0 198.51.100.1 2 roce_v1 0xffff"},
      {"203.0.113.2", "", "mixed0/2 e0 198.51.100.1 2 roce_v1 0xffff via 198.51.100.9"},
  });
}

}  // namespace
}  // namespace portcap::lab
