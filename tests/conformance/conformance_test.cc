// Runs under `portcap sim`. Compares what the suite sees there with what it saw on rxe and siw.

#include <fcntl.h>

#include <map>
#include <string>
#include <vector>

#include "portcap/base/file.h"
#include "portcap/base/process/process.h"
#include "portcap/base/testing.h"
#include "portcap/base/text.h"
#include "portcap/provider/ibverbs_provider.h"
#include "portcap/provider/interfaces.h"
#include "portcap/tests/conformance/bench.h"

namespace portcap::conformance {
namespace {

constexpr char kInfiniband[] = "192.0.2.1";
constexpr char kRoce[] = "198.51.100.1";
constexpr char kIwarp[] = "203.0.113.1";

using Lines = std::map<std::string, std::string, std::less<>>;  // By case.

Lines ParseLines(std::string_view text) {
  Lines lines;
  for (const std::string_view line : Split(Trim(text), '\n')) {
    const std::size_t colon = line.find(": ");
    lines.emplace(line.substr(0, colon), line.substr(colon + 2));
  }
  return lines;
}

std::string Expected(const std::string& file) {
  return Must(ReadFile("tests/conformance/expected/" + file));
}

// One paragraph of a file of differences. docs/verbs.md gives the form.
struct Difference {
  std::string reason;
  std::vector<std::string> cases;
  std::string theirs;  // If empty, ours is added at the end.
  std::string ours;
};

std::vector<Difference> ParseDifferences(std::string_view text) {
  std::vector<Difference> all(1);
  for (const std::string_view line : Split(Trim(text), '\n')) {
    if (line.empty()) {
      all.emplace_back();
      continue;
    }
    const std::string_view rest = Trim(line.substr(1));
    Difference& difference = all.back();
    switch (line.front()) {
      case '#':
        difference.reason += rest;
        break;
      case '-':
        difference.theirs = rest;
        break;
      case '+':
        difference.ours = rest;
        break;
      default:
        for (const std::string_view name : Split(line, ' ')) difference.cases.emplace_back(name);
    }
  }
  return all;
}

void Apply(const Difference& difference, std::string& line) {
  if (difference.theirs.empty()) {
    line += "; " + difference.ours;
    return;
  }
  const std::size_t at = line.find(difference.theirs);
  ASSERT_NE(at, std::string::npos) << "'" << line << "' lacks '" << difference.theirs << "'";
  line.replace(at, difference.theirs.size(), difference.ours);
}

void ExpectSuiteGives(const std::string& address, const std::string& recording,
                      const std::vector<std::string>& difference_files) {
  Lines expected = ParseLines(Expected(recording));
  for (const std::string& file : difference_files) {
    for (const Difference& difference : ParseDifferences(Expected(file))) {
      EXPECT_THAT(difference.reason, testing::ContainsRegex("^(Specified|Hardware): ")) << file;
      EXPECT_NE(difference.theirs, difference.ours) << file << ": " << difference.reason;
      for (const std::string& name : difference.cases) Apply(difference, expected[name]);
    }
  }

  const ProcessResult run = Must(RunProcess(
      {.argv = {"tests/conformance/suite", address}, .streams = OutputCapture::kSeparate},
      std::chrono::minutes(2)));
  EXPECT_EQ(run.status, 0) << run.errors;
  Lines seen = ParseLines(run.output);
  EXPECT_EQ(seen.size(), expected.size());
  for (const auto& [name, line] : expected) EXPECT_EQ(seen[name], line) << name;
}

TEST(ConformanceTest, RoceMatchesRxe) { ExpectSuiteGives(kRoce, "rxe.txt", {"roce.differences"}); }

TEST(ConformanceTest, InfinibandMatchesRoce) {
  ExpectSuiteGives(kInfiniband, "rxe.txt", {"roce.differences", "infiniband.differences"});
}

TEST(ConformanceTest, IwarpMatchesSiw) {
  ExpectSuiteGives(kIwarp, "siw.txt", {"iwarp.differences"});
}

std::optional<XrcVerbs> XrcOf(const Site& site) {
  return IbverbsProvider().Query<XrcVerbs>({ibv_get_device_name(site.context->device), 1});
}

TEST(IbverbsXrcTest, IsNotOfferedOnIwarp) { EXPECT_FALSE(XrcOf(Site(kIwarp))); }

TEST(IbverbsXrcTest, MovesAMessage) {
  const Site site(kInfiniband);
  const XrcVerbs xrc = XrcOf(site).value();
  ibv_xrcd_init_attr unshared{
      .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, .fd = -1, .oflags = O_CREAT};
  const auto domain = Own(xrc.open_xrcd(site.context, &unshared), xrc.close_xrcd, "open domain");
  Bench t(site);
  t.Introduce();

  ibv_srq_init_attr_ex queue{.attr = {.max_wr = 1, .max_sge = 1},
                             .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                          IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                             .srq_type = IBV_SRQT_XRC,
                             .pd = t.b.pd.get(),
                             .xrcd = domain.get(),
                             .cq = t.b.cq.get()};
  t.b.srq = Own(xrc.create_srq_ex(site.context, &queue), ibv_destroy_srq, "create SRQ");
  ASSERT_EQ(xrc.get_srq_num(t.b.srq.get(), &t.a.remote_srq), 0);

  ibv_qp_init_attr_ex sending{.send_cq = t.a.cq.get(),
                              .cap = {.max_send_wr = 2, .max_send_sge = 1},
                              .qp_type = IBV_QPT_XRC_SEND,
                              .comp_mask = IBV_QP_INIT_ATTR_PD,
                              .pd = t.a.pd.get()};
  t.a.qp = Own(xrc.create_qp_ex(site.context, &sending), ibv_destroy_qp, "create sender");
  ibv_qp_init_attr_ex receiving{
      .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = domain.get()};
  t.b.qp = Own(xrc.create_qp_ex(site.context, &receiving), ibv_destroy_qp, "create receiver");

  // The QP lives on through a second handle, once the first is gone.
  ibv_qp_open_attr again{
      .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
      .qp_num = t.b.qp->qp_num,
      .xrcd = domain.get(),
      .qp_type = IBV_QPT_XRC_RECV};
  t.b.qp = Own(xrc.open_qp(site.context, &again), ibv_destroy_qp, "open receiver");

  t.a.attributes.dest_qp_num = t.b.qp->qp_num;
  t.b.attributes.dest_qp_num = t.a.qp->qp_num;
  t.Raise();
  t.Receive();
  t.Run({{IBV_WR_SEND, {t.a.At(8)}}});
  t.NoteAftermath();
  EXPECT_THAT(t.notes(), testing::ElementsAre("a#1 SEND", "b#1 RECV 64", "b[0+64]=a[8]"));
}

}  // namespace
}  // namespace portcap::conformance
