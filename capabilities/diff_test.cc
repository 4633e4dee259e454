#include "portcap/capabilities/diff.h"

#include <gmock/gmock.h>

namespace portcap {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using enum PortEventType;

struct State {
  PortTable table{.ports = {{.device = {.name = "dev0", .index = 1},
                             .number = 1,
                             .link_layer = LinkLayer::kEthernet,
                             .state = PortState::kActive,
                             .netdev = "eth0",
                             .netdevs = {"eth0"},
                             .gids = {{.index = 1, .gid = *Gid::Parse("fe80::1")}},
                             .pkeys = {{0, kDefaultPkey}}}}};
  std::vector<Link> links{{.index = 2, .name = "eth0", .up = true, .carrier = true}};

  Port& port() { return table.ports.front(); }
};

State Down() {
  State state;
  state.port().state = PortState::kDown;
  return state;
}

std::vector<PortEvent> Diff(const State& before, const State& after,
                            const std::vector<PortReport>& reports = {}) {
  return DiffPorts({before.table, before.links}, {after.table, after.links}, reports);
}

std::vector<PortEventType> Types(const State& before, const State& after,
                                 const std::vector<PortReport>& reports = {}) {
  std::vector<PortEventType> types;
  for (const PortEvent& event : Diff(before, after, reports)) types.push_back(event.type);
  return types;
}

TEST(DiffPortsTest, APortIsUpWhileItIsActiveAndHasACarrier) {
  State unplugged;
  unplugged.links[0].carrier = false;
  EXPECT_THAT(Types({}, {}), IsEmpty());
  EXPECT_THAT(Types({}, Down()), ElementsAre(kPortDown));
  EXPECT_THAT(Types({}, unplugged), ElementsAre(kPortDown));
  EXPECT_THAT(Types(unplugged, Down()), IsEmpty());
  EXPECT_THAT(Types(unplugged, {}), ElementsAre(kPortUp));

  unplugged.port().link_layer = LinkLayer::kInfiniBand;
  EXPECT_TRUE(IsUp(unplugged.port(), unplugged.links)) << "IPoIB is no part of the port";
}

TEST(DiffPortsTest, ReportsAddWhatNeitherTableShows) {
  const PortReport down{"dev0/1", false};
  const PortReport up{"dev0/1", true};
  EXPECT_THAT(Types({}, {}, {down, up}), ElementsAre(kPortDown, kPortUp));
  EXPECT_THAT(Types({}, {}, {down}), ElementsAre(kPortDown, kPortUp));
  EXPECT_THAT(Types(Down(), Down(), {up, down}), ElementsAre(kPortUp, kPortDown));
  EXPECT_THAT(Types({}, Down(), {down, down}), ElementsAre(kPortDown));
  EXPECT_THAT(Types(Down(), {}, {down, up}), ElementsAre(kPortUp));
  EXPECT_THAT(Types(Down(), Down(), {up}), IsEmpty()) << "a carrier, but not yet active";
  EXPECT_THAT(Types({}, {}, {{"dev0/2", false}}), IsEmpty());
}

TEST(DiffPortsTest, APortComesUpAfterItsFactsHaveChangedAndGoesDownBefore) {
  State moved;
  moved.port().gids[0].index = 5;
  moved.port().pkeys.push_back({1, Pkey{0x8001}});
  moved.port().lid = 7;
  const std::vector<PortEvent> events = Diff(Down(), moved);
  ASSERT_THAT(Types(Down(), moved),
              ElementsAre(kGidRemoved, kGidAdded, kPkeyAdded, kLidChanged, kPortUp));
  EXPECT_EQ(events[0].gid->index, 1);
  EXPECT_EQ(events[1].gid->index, 5);
  EXPECT_EQ(events[2].pkey->pkey, Pkey{0x8001});
  EXPECT_EQ(events[3].lid, 7);
  EXPECT_THAT(Types(moved, Down()),
              ElementsAre(kPortDown, kGidRemoved, kGidAdded, kPkeyRemoved, kLidChanged));
}

TEST(DiffPortsTest, ATableThatCannotBeReadHasNotBeenEmptied) {
  State unread;
  unread.port().gids.clear();
  unread.port().unknown["gids"] = "timed out";
  EXPECT_THAT(Types({}, unread), IsEmpty());
}

TEST(DiffPortsTest, DevicesComeAndGoAroundTheirPorts) {
  const State none{.table = {}};
  State again;
  again.port().device.index = 2;
  EXPECT_THAT(Types(none, {}), ElementsAre(kDeviceAdded, kPortUp));
  EXPECT_THAT(Types(Down(), none), ElementsAre(kDeviceRemoved));
  EXPECT_THAT(Types({}, again), ElementsAre(kPortDown, kDeviceRemoved, kDeviceAdded, kPortUp));
  EXPECT_THAT(Types({}, {.table = {.unread = {{"dev0", "timed out"}}}}), ElementsAre(kPortDown));
}

TEST(PortFilterTest, SelectsByDevicePortNetdevAndType) {
  const std::vector<PortEvent> events = Diff({}, {.table = {}});
  const auto allowed = [&](const PortFilter& filter) {
    return std::pair(filter.Allows(events.at(0)), filter.Allows(events.at(1)));
  };
  for (const char* name : {"dev0", "dev0/1", "eth0"}) {
    EXPECT_EQ(allowed({.names = {"other", name}}), std::pair(true, true)) << name;
  }
  EXPECT_EQ(allowed({.names = {"dev0/2"}}), std::pair(false, true));
  EXPECT_EQ(allowed({.names = {"dev", "dev01/1"}}), std::pair(false, false));
  EXPECT_EQ(allowed({.types = {kPortDown}}), std::pair(true, false));
}

}  // namespace
}  // namespace portcap
