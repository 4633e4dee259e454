#include "portcap/addr/snapshot.h"

#include "portcap/addr/test_host.h"
#include "portcap/base/testing.h"

namespace portcap {
namespace {

// No field has its default, and none is named: a field that is added breaks the order, or is left
// out in plain sight.
Host FullHost() {
  const Device device{"mlx5_0",
                      3,
                      NodeType::kCa,
                      Guid{0xfedc'ba98'7654'3210},
                      "a \"card\"",
                      "28.1",
                      "mlx5_core",
                      "0000:01:00.0",
                      1,
                      false,
                      "no node",
                      ReadDepthLimits{1, 2, 3},
                      true};
  const Port port{device,
                  2,
                  Protocol::kRoce,
                  true,
                  LinkLayer::kEthernet,
                  CapsOf(Protocol::kRoce),
                  PortState::kArmed,
                  PhysicalState::kTraining,
                  2.5,
                  "1X SDR",
                  1024,
                  4096,
                  5,
                  6,
                  "eth0",
                  {"eth0", "eth0.5"},
                  {V2(7, "192.0.2.1", "eth0")},
                  {{3, Pkey{2}}},
                  GidType::kRoceV1,
                  {{"mtu", "unreadable"}}};
  const Link link{2,
                  "eth0.5",
                  "vlan",
                  ArpType::kEther,
                  true,
                  false,
                  9000,
                  {{2, 0, 0, 0, 0, 1}},
                  {{255, 255, 255, 255, 255, 255}},
                  3,
                  4,
                  0xffff'fffe,
                  true,
                  7,
                  true};
  const LocalAddress address{2, Net("2001:db8::1/64"), 200, true, true, true, 0xffff'ffff};
  const Route route{0xffff'fffe,
                    RouteType::kThrow,
                    Net("2001:db8:1::/48"),
                    Net("2001:db8::/64"),
                    0xffff'ffff,
                    -1,
                    253,
                    Ip("2001:db8::1"),
                    {{2, Ip("fe80::9")}, {3, {}}}};
  const Rule rule{Family::kInet6, 10,   Net("2001:db8::/64"), Net("::/0"), "eth0", true,
                  true,           true, RuleAction::kGoto,    20,          0,      7};
  return {"node",
          "6.12.0",
          {{port}, {{"hfi1_0", "timed out"}}},
          {link},
          IpConfig{{address}, {route}, {rule}, {{{Net("2001:db8::/32"), 2, 99}}}}};
}

TEST(SnapshotTest, KeepsEveryField) {
  for (const Host& host : {FullHost(), Host{}}) {
    const std::string text = WriteSnapshot(host);
    const Host read = Must(ReadSnapshot(text, "the snapshot"));
    EXPECT_TRUE(read == host) << text << "came back as\n" << WriteSnapshot(read);
  }
}

TEST(SnapshotTest, RefusesWhatItCannotTrust) {
  const std::pair<std::string, std::string> edits[] = {
      {"\"schema\": 1", "\"schema\": 2"},        {"portcap snapshot", "portcap fabric"},
      {"2001:db8:1::/48", "2001:db8:1::/129"},   {"\"throw\"", "\"fling\""},
      {"\"priority\": 10", "\"priority\": -10"}, {"\"links\": [", "\"links\": "}};
  for (const auto& [from, to] : edits) {
    std::string text = WriteSnapshot(FullHost());
    text.replace(text.find(from), from.size(), to);
    EXPECT_THAT(ReadSnapshot(text, "a.json"), FailsWith(ErrorCode::kInvalidFile, "a.json")) << to;
  }
  Host twins = FullHost();
  twins.table.ports.push_back(twins.table.ports.front());
  EXPECT_THAT(ReadSnapshot(WriteSnapshot(twins), "a.json"),
              FailsWith(ErrorCode::kInvalidFile, "mlx5_0/2 twice"));
}

}  // namespace
}  // namespace portcap
