// What answers from the table alone: identifiers, the helpers, and netdev stacking.

#include "portcap/capabilities/port.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "portcap/capabilities/link.h"

namespace portcap {
namespace {

using namespace std::literals;
using testing::ElementsAre;
using testing::IsEmpty;

template <typename T>
std::string Respell(std::string_view text) {
  const std::optional<T> value = T::Parse(text);
  return value ? value->ToString() : "refused";
}

Port PortOf(Protocol protocol) { return {.protocol = protocol, .caps = CapsOf(protocol)}; }

TEST(IdentifiersTest, GidsAreWrittenAsInetNtopWritesThem) {
  EXPECT_EQ(Respell<Gid>("FE80:0000:0000:0000:0002:c903:00f9:bfa1"), "fe80::2:c903:f9:bfa1");
  EXPECT_EQ(Respell<Gid>("0000:0000:0000:0000:0000:ffff:c000:0201"), "::ffff:192.0.2.1");
  for (const std::string_view text : {""sv, "192.0.2.1"sv, "fe80:0000"sv, "::1\0x"sv, "::1%lo"sv}) {
    EXPECT_EQ(Respell<Gid>(text), "refused") << text;
  }
  const Gid gid = *Gid::Parse("fe80::1:2:c903:f9:bfa1");
  EXPECT_EQ(gid.subnet_prefix(), 0xfe80'0000'0000'0001);
  EXPECT_EQ(gid.interface_id(), 0x0002'c903'00f9'bfa1U);
}

TEST(IdentifiersTest, PkeysAreHexadecimalWithAMembershipBit) {
  EXPECT_EQ(Respell<Pkey>("8001"), "0x8001");
  EXPECT_EQ(Respell<Pkey>("0X2"), "0x0002");
  for (const char* text : {"", "0x", "0x10000", "-1", "0xfffg"}) {
    EXPECT_EQ(Respell<Pkey>(text), "refused") << text;
  }
  EXPECT_EQ(Pkey{0x8123}.partition(), 0x0123);
  EXPECT_TRUE(Pkey{0x8123}.full_member());
  EXPECT_FALSE(Pkey{0x7fff}.full_member());
}

TEST(IdentifiersTest, GuidsAndHardwareAddressesKeepTheirZeros) {
  EXPECT_EQ(Guid::Parse("0002:c903:00f9:bfa0"), Guid{0x0002'c903'00f9'bfa0});
  EXPECT_EQ(Respell<Guid>("2:C903:f9:0"), "0002:c903:00f9:0000");
  for (const char* text : {"", "1:2:3", "1:2:3:4:5", "1::3:4", "10000:2:3:4"}) {
    EXPECT_EQ(Respell<Guid>(text), "refused") << text;
  }
  EXPECT_EQ(Respell<HardwareAddress>("2:00:0A:ff"), "02:00:0a:ff");
  EXPECT_EQ(Respell<HardwareAddress>(""), "");
  EXPECT_EQ(Respell<HardwareAddress>("02:100"), "refused");
}

TEST(CapsTest, UnknownIsNeitherYesNorNo) {
  Caps caps;
  for (const std::optional<bool> answer : {std::optional(true), {}, std::optional(false)}) {
    caps.Set(Cap::kIbCm, answer);
    EXPECT_EQ(caps.Get(Cap::kIbCm), answer);
    EXPECT_EQ(caps.Has(Cap::kIbCm), answer == true);
    EXPECT_EQ(caps.Get(Cap::kIwCm), std::nullopt);
  }
}

TEST(HelpersTest, AnswerByProtocol) {
  struct Case {
    Protocol protocol;
    std::optional<ArpType> arp_type;
    std::optional<GidType> gid_type;
    std::optional<int> private_data;
  };
  constexpr Case kCases[] = {
      {Protocol::kInfiniBand, ArpType::kInfiniBand, GidType::kIb, 56},
      {Protocol::kOpa, ArpType::kInfiniBand, GidType::kIb, 56},
      {Protocol::kRoce, ArpType::kEther, std::nullopt, 56},
      {Protocol::kIwarp, ArpType::kEther, GidType::kIwarp, 251},
      {Protocol::kEfa},
      {Protocol::kUsnic},
      {Protocol::kRaw},
      {Protocol::kUnknown},
  };
  for (const Case& c : kCases) {
    SCOPED_TRACE(NameOf(c.protocol));
    const Port port = PortOf(c.protocol);
    const auto limits = PrivateDataLimitsOf(port);
    EXPECT_EQ(ArpTypeOf(port), c.arp_type);
    EXPECT_EQ(DefaultGidType(port), c.gid_type);
    EXPECT_EQ(HasConnectionManager(port), c.private_data.has_value());
    EXPECT_EQ(limits ? std::optional(limits->connect) : std::nullopt, c.private_data);
  }
}

TEST(HelpersTest, RoceUsesTheConfiguredVersionElseTheNewest) {
  Port port = PortOf(Protocol::kRoce);
  port.caps.Set(Cap::kRoceV1, true);
  EXPECT_EQ(DefaultGidType(port), std::nullopt) << "it may have v2 as well";
  port.caps.Set(Cap::kRoceV2, false);
  EXPECT_EQ(DefaultGidType(port), GidType::kRoceV1);
  port.caps.Set(Cap::kRoceV2, true);
  EXPECT_EQ(DefaultGidType(port), GidType::kRoceV2);
  port.configured_gid_type = GidType::kRoceV1;
  EXPECT_EQ(DefaultGidType(port), GidType::kRoceV1);
}

TEST(HelpersTest, OnlyAnActivePortCarriesData) {
  for (const auto& [state, name] : NamesOf(PortState{})) {
    EXPECT_EQ(IsActive({.state = state}), name.starts_with("active")) << name;
  }
  EXPECT_FALSE(IsActive({}));
}

TEST(HelpersTest, FindsAPkeyByPartitionAndPrefersFullMembership) {
  const Port port{
      .pkeys = {{0, {0x7fff}}, {2, {0x0123}}, {3, {0xffff}}, {5, {0x0123}}, {6, {0xffff}}}};
  EXPECT_EQ(FindPkey(port, {0x7fff}), &port.pkeys[2]);
  EXPECT_EQ(FindPkey(port, {0x8123}), &port.pkeys[3]);
  EXPECT_EQ(FindPkey(port, {0x8001}), nullptr);
}

TEST(HelpersTest, FindsPortsByNameAndOrdersThemAsRegistered) {
  const PortTable table{.ports = {{.device = {.name = "a"}, .number = 1},
                                  {.device = {.name = "b", .index = 7}, .number = 1},
                                  {.device = {.name = "b", .index = 7}, .number = 2},
                                  {.device = {.name = "c", .index = 3}, .number = 1}}};
  EXPECT_EQ(FindPort(table, "b/2"), &table.ports[2]);
  EXPECT_EQ(FindPort(table, "b"), nullptr);
  EXPECT_THAT(InRegistrationOrder(table),
              ElementsAre(&table.ports[3], &table.ports[1], &table.ports[2], &table.ports[0]));
}

// On the port whose GID is fe80::`port`.
Link Ipoib(int index, const std::string& name, const std::string& port) {
  return {
      .index = index,
      .name = name,
      .arp_type = ArpType::kInfiniBand,
      .address = *HardwareAddress::Parse("80:0:0:48:fe:80:0:0:0:0:0:0:0:0:0:0:0:0:0:" + port),
      .broadcast = *HardwareAddress::Parse("0:ff:ff:ff:ff:12:40:1b:81:23:0:0:0:0:0:0:ff:ff:ff:ff")};
}

TEST(NetdevsTest, AnIpoibLinkHoldsItsGidAndPkey) {
  Link link = Ipoib(2, "ib0.8123", "1");
  EXPECT_EQ(IpoibGid(link), Gid::Parse("fe80::1"));
  EXPECT_EQ(IpoibPkey(link), Pkey{0x8123});
  link.broadcast.bytes.resize(6);
  EXPECT_EQ(IpoibPkey(link), std::nullopt);
  link.arp_type = ArpType::kEther;
  EXPECT_EQ(IpoibGid(link), std::nullopt);
}

TEST(NetdevsTest, IpoibIsMatchedByGidAndABondThroughItsMember) {
  std::vector<Link> links = {Ipoib(2, "bond0", "1"), Ipoib(3, "ib0", "1"), Ipoib(4, "ib1", "2"),
                             Ipoib(5, "ib0.8123", "1")};
  links[0].kind = "bond";
  links[1].master = 2;
  Port port = PortOf(Protocol::kInfiniBand);
  port.gids = {{.gid = *Gid::Parse("fe80::1")}};
  AttachNetdevs(port, links);
  EXPECT_EQ(port.netdev, "ib0");
  EXPECT_THAT(port.netdevs, ElementsAre("ib0", "ib0.8123", "bond0"));
}

TEST(NetdevsTest, StackingGoesUpwardsOnlyAndNotIntoAVrf) {
  const std::vector<Link> links = {
      {.index = 2, .name = "eth0", .master = 4},
      {.index = 3, .name = "eth1", .master = 4},
      {.index = 4, .name = "bond0", .kind = "bond"},
      {.index = 5, .name = "mv0", .kind = "macvlan", .parent = 6, .master = 7},
      {.index = 6, .name = "bond0.100", .kind = "vlan", .parent = 4},
      {.index = 7, .name = "red", .kind = "vrf", .vrf_table = 10},
      {.index = 8, .name = "eth1.200", .kind = "vlan", .parent = 3}};
  Port port = PortOf(Protocol::kRoce);
  port.netdev = "eth0";
  AttachNetdevs(port, links);
  EXPECT_THAT(port.netdevs, ElementsAre("eth0", "bond0", "bond0.100", "mv0"));
}

TEST(NetdevsTest, ALoopInACaptureEnds) {
  const std::vector<Link> links = {{.index = 2, .name = "a", .parent = 3},
                                   {.index = 3, .name = "b", .parent = 2}};
  Port port{.netdev = "a"};
  AttachNetdevs(port, links);
  EXPECT_THAT(port.netdevs, ElementsAre("a", "b"));
}

TEST(NetdevsTest, AContainerDoesNotClaimTheNetdevsOfOtherNamespaces) {
  const auto netdevs_among = [](const std::vector<Link>& links) {
    Port port = PortOf(Protocol::kRoce);
    port.gids = {{.netdev = "eth0"}, {.netdev = "net1"}};
    AttachNetdevs(port, links);
    return port.netdevs;
  };
  const Link veth{.index = 2, .name = "eth0", .kind = "veth"};
  EXPECT_THAT(netdevs_among({veth}), IsEmpty());
  EXPECT_THAT(netdevs_among({veth, {.index = 3, .name = "net1", .kind = "macvlan"}}),
              ElementsAre("net1"));
  EXPECT_THAT(netdevs_among({}), ElementsAre("eth0", "net1")) << "with no links to check against";
}

}  // namespace
}  // namespace portcap
