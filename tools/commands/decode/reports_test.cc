#include "portcap/tools/commands/decode/reports.h"

#include <fstream>

#include "portcap/base/testing.h"
#include "portcap/tools/commands/decode/arguments.h"

namespace portcap::decode {
namespace {

TEST(ReportsTest, ACarriageReturnEndsALine) {
  const std::vector<Report> reports =
      Decode("41%|## |\rwc status 12\r42%|## |\rRDMA_CM_EVENT_ADDR_ERROR, error -19\r").reports;
  ASSERT_EQ(reports.size(), 2U);
  EXPECT_EQ(reports[0].line, "wc status 12");
  EXPECT_EQ(reports[1].match.status, -19);
  EXPECT_FALSE(IsLog("12\r\n"));
}

TEST(ReportsTest, BareCodesDoNotCountInALog) {
  EXPECT_TRUE(
      Decode("12\ncompletion 12\nRejected: 8\nESTABLISHED 0\nport error\n").reports.empty());
  EXPECT_EQ(Decode("as it said:\nREJECTED 8").reports.size(), 1U);
}

TEST(ReportsTest, ALinkThatWasNeverUpHasNotFallen) {
  const std::string boot =
      "[4.1] mlx5_core 0000:17:00.0 eth2: Link down\n[6.2] mlx5_core 0000:17:00.0 eth2: Link up\n"
      "[6.3] mlx5_core 0000:17:00.1 eth3: Link down\n";
  EXPECT_TRUE(Decode(boot).reports.empty());
  const Decoded later = Decode(boot + "[900.5] mlx5_core 0000:17:00.0 eth2: Link down\n");
  ASSERT_EQ(later.reports.size(), 1U);
  EXPECT_EQ(later.reports[0].count, 1U);
}

TEST(ArgumentsTest, AMissingFileIsStillAFile) {
  const std::string log = testing::TempDir() + "/run.log";
  std::ofstream(log) << "wc status 12\n";
  using Words = std::vector<std::string>;
  for (const Words& words :
       {Words{log}, Words{log, "gone.log"}, Words{"gone", log}, Words{"-"}, Words{log, "-"},
        Words{"logs/gone"}, Words{"wc-status-12.log"}, Words{"my run.log"}}) {
    EXPECT_TRUE(AreFileNames(words)) << testing::PrintToString(words);
  }
  for (const Words& words : {Words{"REJECTED", "8"}, Words{"all is well"}, Words{"12"},
                             Words{"NET/IB", ":", "No", "device", "found."}}) {
    EXPECT_FALSE(AreFileNames(words)) << testing::PrintToString(words);
  }
}

}  // namespace
}  // namespace portcap::decode
