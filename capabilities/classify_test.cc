#include "portcap/capabilities/classify.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace portcap {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Key;

constexpr LinkLayer kIb = LinkLayer::kInfiniBand;
constexpr LinkLayer kEthernet = LinkLayer::kEthernet;
constexpr LinkLayer kNoLayer = LinkLayer::kUnknown;
constexpr NodeType kCa = NodeType::kCa;

Port Unclassified(std::optional<NodeType> node, LinkLayer layer,
                  std::initializer_list<std::optional<GidType>> gid_types = {}) {
  Port port{.device = {.node_type = node}, .link_layer = layer};
  for (const auto& type : gid_types) port.gids.push_back({.type = type});
  return port;
}

Port Classified(Port port, const Evidence& evidence = {}) {
  Classify(port, evidence);
  return port;
}

// Y, - or (unknown) * for each.
std::string Answers(const Port& port, std::initializer_list<Cap> caps) {
  std::string answers;
  for (const Cap cap : caps) answers += !port.caps.Get(cap) ? '*' : port.Has(cap) ? 'Y' : '-';
  return answers;
}

// The expected flags are those of Linux's RDMA_CORE_PORT_* presets, as its drivers adjust them.
TEST(ClassifyTest, GivesEachKindOfPortTheKernelsFlags) {
  using enum Cap;
  using enum Protocol;
  struct Case {
    std::string_view headline;  // ib_mgmt tech_ib af_ib ipoib
    // ib_mad ib_smi ib_cm iw_cm ib_sa ib_mcast eth_ah opa_mad opa_ah grh_required read_inv v1 v2
    std::string_view finer;
    Protocol protocol;
    std::string_view kind;
    Port port;
    Evidence evidence;
  };
  constexpr GidType kV1 = GidType::kRoceV1;
  constexpr GidType kV2 = GidType::kRoceV2;
  const Port ib = Unclassified(kCa, kIb);
  const Evidence plain{.speaks_ib = true, .opa = false, .grh_required = false};
  const Evidence gids{.speaks_ib = false, .has_gid_table = true};
  // clang-format off
  const Case cases[] = {
      {"YYYY", "YYY-YY-------", kInfiniBand, "InfiniBand", ib, plain},
      {"YYYY", "YYY-YY-------", kInfiniBand, "a switch",
       Unclassified(NodeType::kSwitch, kIb), plain},
      {"YYYY", "YYY-YY-***---", kInfiniBand, "InfiniBand by sysfs alone", ib, {}},
      {"YYYY", "YYY-YY---Y---", kInfiniBand, "a function that needs a GRH",
       ib, {.opa = false, .grh_required = true}},
      {"YYYY", "Y-Y-YY-------", kInfiniBand, "multi-plane",
       ib, {.opa = false, .has_issm = false, .grh_required = false}},
      {"YY--", "YY-----------", kInfiniBand, "an SMI sub-device", ib, {.speaks_ib = false}},
      {"YYYY", "YYY-YY-YY----", kOpa,        "OPA", ib, {.opa = true, .grh_required = false}},
      {"Y-Y-", "Y-Y---Y--Y-Y-", kRoce,       "RoCE v1", Unclassified(kCa, kEthernet, {kV1}), gids},
      {"Y-Y-", "Y-Y---Y--Y--Y", kRoce,       "RoCE v2", Unclassified(kCa, kEthernet, {kV2}), gids},
      {"Y-Y-", "Y-Y---Y--Y-YY", kRoce,       "RoCE v1 and v2",
       Unclassified(kCa, kEthernet, {kV1, kV2}), gids},
      {"Y-Y-", "Y-Y---Y--Y-**", kRoce,       "RoCE with no GID in use",
       Unclassified(kCa, kEthernet), gids},
      {"----", "---Y------Y--", kIwarp,      "iWARP",
       Unclassified(NodeType::kRnic, kEthernet, {kV1}), gids},
      {"----", "-------------", kRaw,        "raw",
       Unclassified(kCa, kEthernet), {.has_gid_table = false}},
      {"----", "-------------", kUsnic,      "usNIC",
       Unclassified(NodeType::kUsnic, kEthernet), gids},
      {"----", "-------------", kUsnic,      "usNIC over UDP",
       Unclassified(NodeType::kUsnicUdp, kEthernet, {kV1}), gids},
      {"----", "-------------", kEfa,        "EFA",
       Unclassified(NodeType::kUnspecified, kNoLayer, {kV1}), gids},
      {"****", "*************", kUnknown,    "no link layer", Unclassified(kCa, kNoLayer), {}},
  };
  // clang-format on
  for (const Case& c : cases) {
    SCOPED_TRACE(c.kind);
    const Port port = Classified(c.port, c.evidence);
    EXPECT_EQ(NameOf(port.protocol), NameOf(c.protocol));
    EXPECT_FALSE(port.inferred);
    EXPECT_EQ(Answers(port, {kIbMgmt, kTechIb, kAfIb, kIpoib}), c.headline);
    EXPECT_EQ(Answers(port, {kIbMad, kIbSmi, kIbCm, kIwCm, kIbSa, kIbMcast, kEthAh, kOpaMad, kOpaAh,
                             kGrhRequired, kReadInv, kRoceV1, kRoceV2}),
              c.finer);
    for (const auto& [cap, name] : NamesOf(Cap{})) {
      const std::string reason(port.protocol == kUnknown ? "protocol" : name);
      EXPECT_NE(port.caps.Get(cap).has_value(), port.unknown.contains(reason)) << name;
    }
  }
}

TEST(ClassifyTest, TheDriverSettlesWhatTheNodeTypeCannot) {
  const auto protocol = [](NodeType node, LinkLayer layer, const char* driver) {
    return Classified({.device = {.node_type = node, .driver = driver}, .link_layer = layer})
        .protocol;
  };
  EXPECT_EQ(protocol(kCa, kIb, "hfi1"), Protocol::kOpa);
  EXPECT_EQ(protocol(kCa, kIb, "qib"), Protocol::kInfiniBand);
  EXPECT_EQ(protocol(NodeType::kUnspecified, kNoLayer, "efa"), Protocol::kEfa);
  EXPECT_EQ(protocol(NodeType::kUnspecified, kNoLayer, "other"), Protocol::kUnknown);
}

TEST(ClassifyTest, AProtocolThatRestsOnTheLinkLayerIsMarked) {
  const Port ib = Classified(Unclassified(std::nullopt, kIb));
  EXPECT_EQ(ib.protocol, Protocol::kInfiniBand);
  EXPECT_TRUE(ib.inferred);
  const Port perhaps_iwarp =
      Classified(Unclassified(std::nullopt, kEthernet), {.has_gid_table = true});
  EXPECT_EQ(perhaps_iwarp.protocol, Protocol::kRoce);
  EXPECT_TRUE(perhaps_iwarp.inferred);
  const Port perhaps_raw = Classified(Unclassified(kCa, kEthernet));
  EXPECT_EQ(perhaps_raw.protocol, Protocol::kRoce);
  EXPECT_TRUE(perhaps_raw.inferred);
}

TEST(ClassifyTest, NldevStandsInForAnUnreadableLinkLayer) {
  Port port = Unclassified(kCa, kNoLayer);
  port.unknown["link_layer"] = "missing";
  EXPECT_EQ(Classified(port, {.speaks_ib = true}).link_layer, kIb);
  EXPECT_EQ(Classified(port, {.speaks_ib = false}).link_layer, kNoLayer);
  port.netdev = "eth0";
  EXPECT_EQ(Classified(port, {.speaks_ib = false}).link_layer, kEthernet);
  EXPECT_FALSE(Classified(port, {.speaks_ib = false}).unknown.contains("link_layer"));
}

TEST(ClassifyTest, APartlyReadGidTableRulesNoVersionOut) {
  for (const char* field : {"gids", "gid_type"}) {
    Port port = Unclassified(kCa, kEthernet, {GidType::kRoceV1});
    port.unknown[field] = "unreadable";
    EXPECT_EQ(Answers(Classified(port), {Cap::kRoceV1, Cap::kRoceV2}), "Y*") << field;
  }
}

TEST(ClassifyTest, RoceV1MeansThatOnlyOnARocePort) {
  const std::tuple<NodeType, LinkLayer, std::optional<GidType>> cases[] = {
      {kCa, kIb, GidType::kIb},
      {NodeType::kRnic, kEthernet, GidType::kIwarp},
      {NodeType::kUsnicUdp, kEthernet, std::nullopt},
      {NodeType::kUnspecified, kNoLayer, std::nullopt},
      {kCa, kNoLayer, std::nullopt}};
  for (const auto& [node, layer, type] : cases) {
    SCOPED_TRACE(NameOf(node));
    Port port = Unclassified(node, layer, {GidType::kRoceV1});
    port.configured_gid_type = GidType::kRoceV1;
    Classify(port, {});
    EXPECT_EQ(port.gids[0].type, type);
    EXPECT_EQ(port.configured_gid_type, std::nullopt);
    EXPECT_EQ(port.unknown.contains("gid_type"), port.protocol == Protocol::kUnknown);
  }
}

TEST(ClassifyTest, WhatDoesNotApplyIsNeitherShownNorUnknown) {
  Port port = Unclassified(kCa, kEthernet, {GidType::kRoceV2});
  port.lid = 1;  // As irdma has it.
  port.unknown = {{"sm_lid", "missing"}, {"pkeys", "missing"}};
  EXPECT_EQ(Classified(port).lid, std::nullopt);
  EXPECT_THAT(Classified(port).unknown, ElementsAre(Key("pkeys")));
  port.device.node_type = NodeType::kRnic;
  EXPECT_THAT(Classified(port).unknown, IsEmpty());
}

}  // namespace
}  // namespace portcap
