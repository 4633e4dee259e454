#include <linux/dcbnl.h>

#include "portcap/base/netlink.h"
#include "portcap/base/testing.h"
#include "portcap/tools/hardware/read.h"

namespace portcap::hardware {
namespace {

// As dcbnl_ieee_fill lays it out.
Qos FromKernel(const std::string& driver, PriorityMask pfc, const std::vector<dcb_app>& entries) {
  NetlinkPayload table;
  for (const dcb_app& entry : entries) table.Put<dcb_app>(DCB_ATTR_IEEE_APP, entry);
  NetlinkPayload ieee;
  ieee.Put<ieee_pfc>(DCB_ATTR_IEEE_PFC, {.pfc_cap = 8, .pfc_en = pfc})
      .Put(DCB_ATTR_IEEE_APP_TABLE, table);
  NetlinkPayload reply(dcbmsg{.cmd = DCB_CMD_IEEE_GET});
  reply.PutText(DCB_ATTR_IFNAME, "eth0").Put(DCB_ATTR_IEEE, ieee);
  Qos qos;
  ParseDcb(reply.bytes(), {.driver = driver}, qos);
  return qos;
}

std::vector<dcb_app> UsualMap() {
  std::vector<dcb_app> entries;
  entries.reserve(kCodePoints);
  for (std::uint16_t dscp = 0; dscp < kCodePoints; ++dscp) {
    entries.push_back({IEEE_8021QAZ_APP_SEL_DSCP, static_cast<std::uint8_t>(dscp / 8), dscp});
  }
  return entries;
}

TEST(QosTest, TheIntendedClassLeadsToAPriorityWithPfc) {
  EXPECT_EQ(QosText(FromKernel("mlx5", 1 << 3, UsualMap())),
            "PFC on priority 3, trust dscp, traffic class 106 (DSCP 26)");
  EXPECT_EQ(IntendedClass(FromKernel("mlx5", 1 << 5, UsualMap())), 162);
  EXPECT_EQ(IntendedClass(FromKernel("mlx5", 0xff, UsualMap())), std::nullopt);
  EXPECT_EQ(IntendedClass(FromKernel("mlx5", 0, UsualMap())), std::nullopt);
}

TEST(QosTest, TheSitesOwnClassComesFirst) {
  Qos qos = FromKernel("mlx5", 1 << 3, UsualMap());
  qos.cm_class = 96;
  EXPECT_EQ(IntendedClass(qos), 96);
  qos.cm_class = 32;
  EXPECT_EQ(IntendedClass(qos), 106);
  qos.forced_class = 236;
  EXPECT_EQ(IntendedClass(qos), 236);
  EXPECT_EQ(IsLossless(qos, 236), false);
}

TEST(QosTest, OnlyMlx5TellsItsTrustByHavingNoMap) {
  const std::vector<dcb_app> by_udp_port{{IEEE_8021QAZ_APP_SEL_DGRAM, 3, 4791},
                                         {IEEE_8021QAZ_APP_SEL_DSCP, 3, 64}};
  EXPECT_EQ(FromKernel("mlx5_core", 1 << 3, by_udp_port).trust, Trust::kPcp);
  EXPECT_EQ(FromKernel("bnxt_re", 1 << 3, by_udp_port), Qos{.pfc = 1 << 3});
}

}  // namespace
}  // namespace portcap::hardware
