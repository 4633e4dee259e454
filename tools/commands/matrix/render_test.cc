#include "portcap/tools/commands/matrix/render.h"

#include "portcap/base/file.h"
#include "portcap/base/process/process.h"
#include "portcap/base/testing.h"

namespace portcap::matrix {
namespace {

using enum Outcome;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

CellResult At(const char* kernel, const char* device, const char* family, Outcome outcome,
              const char* scenario = "connect") {
  return {.at = {kernel, device, "one-host", family, scenario},
          .outcome = outcome,
          .reason = outcome == kPassed ? "" : "a reason"};
}

Report Hostile() {
  const std::string text =
      "</pre><script>alert('&\"')</script>]]>\x1b[2J\xff" + std::string(1, '\0') + "end";
  CellResult cell = At("6.12", "rxe", "ipv4", kFailed);
  cell.at.device = cell.reason = cell.repeat = cell.log = text;
  return {.machine = text,
          .kernels = {{"6.12", text}},
          .cells = {cell, At("6.12", "siw", "ipv4", kDeviated)}};
}

TEST(RenderTest, TheGridNamesTheFamilyThatDidWorse) {
  const Report report{.cells = {At("6.1", "rxe", "ipv4", kPassed),
                                At("6.1", "rxe", "ipv6", kFailed),
                                At("6.1", "siw", "ipv4", kSkipped, "vlan")}};
  EXPECT_THAT(RenderForTerminal(report),
              AllOf(HasSubstr("         rxe        siw\n"
                              "         1 host     1 host\n"
                              "connect  FAIL ipv6  -\n"
                              "vlan     -          skip\n"),
                    HasSubstr("skip (1): a reason\n"), HasSubstr("1 passed, 1 failed, 1 skipped")));
}

TEST(RenderTest, OutputStaysTextOnATerminalAndInHtml) {
  EXPECT_THAT(RenderForTerminal(Hostile()),
              AllOf(Not(HasSubstr("\x1b[2J")), HasSubstr("\\x1b[2J")));
  EXPECT_THAT(RenderHtml(Hostile()), AllOf(Not(HasSubstr("<script")), Not(HasSubstr("\x1b")),
                                           Not(HasSubstr("\xff")), HasSubstr("&#60;script&#62;")));
}

TEST(RenderTest, AnXmlParserGetsTheOutputBackAsText) {
  const TemporaryDirectory directory = Must(TemporaryDirectory::Create());
  const std::string file = directory.path() / "junit.xml";
  Must(ReplaceFile(file, RenderJunit(Hostile())));
  const auto ask = [&](const char* xpath) {
    return Must(RunProcess({.argv = {"xmllint", "--xpath", xpath, file}}, std::chrono::seconds(30)))
        .output;
  };
  const std::string shown = "</pre><script>alert('&\"')</script>]]>\\x1b[2J\ufffd\\x00end\n";
  EXPECT_EQ(ask("string(//system-out)"), shown);
  EXPECT_EQ(ask("string(//failure/@message)"), shown);
  EXPECT_EQ(ask("string(//skipped/@message)"), "known deviation: a reason\n");
}

TEST(RenderTest, DifferencesNameTheAxisThatExplainsThem) {
  Report report{.cells = {At("6.1", "rxe", "ipv4", kPassed), At("6.12", "rxe", "ipv4", kPassed),
                          At("6.1", "mixed-ib1", "ipv4", kPassed),
                          At("6.1", "mixed-ib2", "ipv4", kPassed)}};
  report.cells[0].observed = {{"Flap", "works"}, {"Limit", "56"}};
  report.cells[1].observed = {{"Flap", "fails"}, {"Limit", "56"}};
  report.cells[2].observed = {{"Limit", "a|b"}};
  report.cells[3].observed = {{"Limit", "92"}};
  EXPECT_EQ(RenderDifferences(report),
            "| Case | rxe | mixed-ib |\n| --- | --- | --- |\n"
            "| Flap | 6.1: works; 6.12: fails | - |\n"
            "| Limit | 56 | mixed-ib1: a\\|b; mixed-ib2: 92 |\n");
}

TEST(ReportTest, SucceedsOnlyIfSomethingRanAndNothingFailed) {
  const auto succeeded = [](std::initializer_list<Outcome> outcomes) {
    Report report;
    for (const Outcome outcome : outcomes) report.cells.push_back({.outcome = outcome});
    return report.Succeeded();
  };
  EXPECT_TRUE(succeeded({kPassed, kSkipped, kDeviated}));
  EXPECT_FALSE(succeeded({kPassed, kFailed}));
  EXPECT_FALSE(succeeded({kSkipped}));
  EXPECT_FALSE(succeeded({}));
}

TEST(ReportTest, ABaselineShowsWhatRegressed) {
  const Report before{.cells = {At("6.1", "a", "ipv4", kPassed), At("6.1", "b", "ipv4", kFailed),
                                At("6.1", "c", "ipv4", kPassed), At("6.1", "d", "ipv4", kFailed),
                                At("6.1", "gone", "ipv4", kPassed)}};
  Report now{.cells = {At("6.1", "a", "ipv4", kFailed), At("6.1", "b", "ipv4", kPassed),
                       At("6.1", "c", "ipv4", kSkipped), At("6.1", "d", "ipv4", kSkipped),
                       At("6.1", "new", "ipv4", kFailed)}};
  now.comparison = Compare(now, before);
  EXPECT_THAT(now.comparison->regressed,
              ElementsAre(Change{"6.1/a/one-host/ipv4/connect", kPassed, kFailed},
                          Change{"6.1/c/one-host/ipv4/connect", kPassed, kSkipped}));
  EXPECT_THAT(now.comparison->improved,
              ElementsAre(Change{"6.1/b/one-host/ipv4/connect", kFailed, kPassed}));
  EXPECT_THAT(RenderForTerminal(now), HasSubstr("2 regressed, 1 improved, 1 not in it"));
  EXPECT_EQ(Must(ReadReport(WriteReport(now), "it")), now);
}

TEST(ReportTest, ReadsTheFirstFormatAndRefusesOthersByName) {
  const Report stored =
      Must(ReadReport(Must(ReadFile("tests/compatibility/result_v1.json")), "it"));
  ASSERT_EQ(stored.cells.size(), 4);
  EXPECT_EQ(stored.cells[0].at.ToString(), "6.12/rxe/one-host/ipv4/no-listener");
  EXPECT_EQ(stored.cells[0].observed.at("Nobody listens"), "REJECTED, 8");
  EXPECT_EQ(stored.cells[1].outcome, kDeviated);
  EXPECT_EQ(stored.cells[0].carried_traffic, std::nullopt);
  EXPECT_THAT(ReadReport(R"({"kind": "portcap matrix result", "schema": 2})", "new.json"),
              FailsWith(ErrorCode::kInvalidFile, "schema 2"));
  EXPECT_THAT(ReadReport(R"({"kind": "portcap snapshot", "schema": 1})", "host.json"),
              FailsWith(ErrorCode::kInvalidFile, "not a portcap matrix result"));
}

}  // namespace
}  // namespace portcap::matrix
