#include "portcap/fabric/real/local_host.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "portcap/base/testing.h"
#include "portcap/fabric/file/file.h"
#include "portcap/fabric/validate.h"

namespace portcap::fabric {
namespace {

class LocalHostTest : public testing::Test {
 protected:
  Host machine = BuiltinFabric().hosts.front().host;
  const std::string ethernet = *FindPort(machine.table, "mixed0/2")->netdev;
};

TEST_F(LocalHostTest, HasOnlyThePortsThatWereAskedForWithGidsInRxesOrder) {
  const Description description = Must(DescribeLocalHost(machine, {ethernet, ethernet}, 1));
  Must(Validate(description));
  const std::vector<Port>& ports = description.hosts.at(0).host.table.ports;
  ASSERT_EQ(ports.size(), 2);
  EXPECT_EQ(std::pair(ports[0].Name(), ports[1].Name()),
            std::pair(std::string("iwarp0/1"), std::string("roce0/1")));
  EXPECT_EQ(ports[0].device.can_open, true);
  EXPECT_NE(ports[0].device.node_guid, ports[1].device.node_guid);
  std::vector<std::string> gids;
  for (const GidEntry& entry : ports[1].gids) {
    EXPECT_EQ(entry.type, GidType::kRoceV2);
    gids.push_back(entry.gid.ToString());
  }
  EXPECT_THAT(gids, testing::ElementsAre(testing::StartsWith("fe80::"), "::ffff:198.51.100.1",
                                         "2001:db8::1"));
  EXPECT_EQ(ports[1].mtu, 1024);
}

TEST_F(LocalHostTest, SaysWhyAnInterfaceWillNotDo) {
  using enum ErrorCode;
  for (const char* name : {"nope", "lo", "ib0"}) {
    EXPECT_THAT(DescribeLocalHost(machine, {name}, 1),
                FailsWith(kInvalidArgument, "no Ethernet interface"));
  }
  machine.ip->addresses.clear();
  EXPECT_THAT(DescribeLocalHost(machine, {ethernet}, 1), FailsWith(kUnavailable, "no IP address"));
  for (Link& link : machine.links) link.up = false;
  EXPECT_THAT(DescribeLocalHost(machine, {ethernet}, 1), FailsWith(kUnavailable, "is down"));
}

}  // namespace
}  // namespace portcap::fabric
