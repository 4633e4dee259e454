#include "portcap/fabric/qp_table.h"

#include <string_view>
#include <vector>

#include "portcap/base/testing.h"

namespace portcap::fabric {
namespace {

using enum QpState;
using iwarp::ReadDepths;

constexpr bool kIb = false;
constexpr bool kIwarp = true;

struct SilentStream final : iwarp::Stream {
  void Read(Reader) override {}
  void Write(ByteView) override {}
} stream;

TEST(QpTableTest, FollowsTheInfiniBandStateMachine) {
  struct Case {
    std::vector<QpState> way;
    std::vector<QpState> legal;
  };
  const Case cases[] = {
      {{}, {kReset, kInit}},
      {{kInit}, {kReset, kInit, kRtr, kError}},
      {{kInit, kRtr}, {kReset, kRts, kError}},
      {{kInit, kRtr, kRts}, {kReset, kRts, kSqd, kError}},
      {{kInit, kRtr, kRts, kSqd}, {kReset, kRts, kSqd, kError}},
      {{kInit, kError}, {kReset, kError}},
  };
  QpTable table;
  for (const Case& c : cases) {
    std::vector<QpState> legal;
    for (const auto& [to, name] : NamesOf(QpState{})) {
      const std::uint32_t qp = Must(table.Create(kIb));
      for (const QpState step : c.way) Must(table.Move(qp, step));
      const auto from = table.StateOf(qp);
      const auto moved = table.Move(qp, to);
      if (moved) legal.push_back(to);
      EXPECT_EQ(table.StateOf(qp), moved ? to : from) << name;
    }
    EXPECT_EQ(legal, c.legal);
  }
}

TEST(QpTableTest, FollowsSiwOnIwarp) {
  struct Case {
    std::string_view rule;
    bool connected;
    std::vector<QpState> moves;
    QpState end;
    int stops;
  };
  const Case cases[] = {
      {"a new QP is idle", false, {}, kInit, 0},
      {"InfiniBand's steps mean nothing", false, {kReset, kInit, kRtr, kSqd, kSqe}, kInit, 0},
      {"an error is final", false, {kError, kReset, kInit, kRts}, kError, 0},
      {"nor do they disturb a connection", true, {kReset, kInit, kRtr, kRts}, kRts, 0},
      {"closing stops it", true, {kSqd}, kSqd, 1},
      {"terminating stops it", true, {kSqe, kReset}, kSqe, 1},
      {"failing stops it", true, {kError}, kError, 1},
      {"it stops once", true, {kSqd, kSqd, kError}, kError, 1},
      {"a closed QP can be used again", true, {kSqd, kReset}, kInit, 1},
  };
  QpTable table;
  for (const Case& c : cases) {
    const std::uint32_t qp = Must(table.Create(kIwarp));
    const auto held = table.Hold(qp);
    int stops = 0;
    if (c.connected) Must(held->Start(stream, {}, [&] { ++stops; }));
    for (const QpState move : c.moves) Must(table.Move(qp, move));
    EXPECT_EQ(table.StateOf(qp), c.end) << c.rule;
    EXPECT_EQ(stops, c.stops) << c.rule;
  }
}

TEST(QpTableTest, OnlyTheCmStartsAnIwarpQpAndOnlyOnce) {
  QpTable table;
  ReadDepths agreed;
  const auto on_moved = [&](std::uint32_t, QpState, ReadDepths depths) { agreed = depths; };
  const std::uint32_t qp = Must(table.Create(kIwarp, on_moved));
  EXPECT_THAT(table.Move(qp, kRts), FailsWith(ErrorCode::kInvalidArgument, "from init to rts"));

  const auto held = table.Hold(qp);
  Must(held->Start(stream, {3, 5}, [] { FAIL() << "the CM is not told of its own close"; }));
  EXPECT_EQ(agreed, (ReadDepths{3, 5}));
  EXPECT_THAT(table.Hold(qp)->Start(stream, {}, [] {}),
              FailsWith(ErrorCode::kInvalidArgument, "rts"));
  held->Drain();
  EXPECT_EQ(table.StateOf(qp), kSqd);
  held->Close();
  EXPECT_EQ(table.StateOf(qp), kError);
}

TEST(QpTableTest, KnowsNoOtherQps) {
  QpTable table;
  EXPECT_EQ(table.Hold(Must(table.Create(kIb))), nullptr);
  EXPECT_EQ(table.Hold(77), nullptr);
  EXPECT_EQ(table.StateOf(77), std::nullopt);
  EXPECT_THAT(table.Move(77, kInit), FailsWith(ErrorCode::kInvalidArgument, "no QP 77"));
  table.Destroy(77);
  EXPECT_EQ(table.size(), 1);
}

TEST(QpTableTest, ReusesNoNumberThatIsHeld) {
  QpTable table(/*last_number=*/3);
  EXPECT_EQ(Must(table.Create(kIwarp)), 2);
  auto held = table.Hold(2);
  table.Destroy(2);
  EXPECT_EQ(table.StateOf(2), std::nullopt);
  EXPECT_FALSE(held->Start(stream, {}, [] {}));

  EXPECT_EQ(Must(table.Create(kIwarp)), 3);
  EXPECT_THAT(table.Create(kIwarp), FailsWith(ErrorCode::kUnavailable, "all 2 QP numbers"));
  table.Destroy(3);
  EXPECT_EQ(Must(table.Create(kIwarp)), 3);

  held.reset();
  EXPECT_EQ(Must(table.Create(kIwarp)), 2);
}

TEST(QpTableTest, AHoldMayGoWhenItIsStopped) {
  QpTable table;
  const std::uint32_t qp = Must(table.Create(kIwarp));
  auto held = table.Hold(qp);
  Must(held->Start(stream, {}, [&] { held.reset(); }));
  table.Destroy(qp);
  EXPECT_EQ(held, nullptr);
  EXPECT_EQ(table.size(), 0);
}

TEST(QpTableTest, AHoldThatHasGoneIsNotStopped) {
  QpTable table;
  const std::uint32_t qp = Must(table.Create(kIwarp));
  Must(table.Hold(qp)->Start(stream, {}, [] { FAIL(); }));
  table.Destroy(qp);
}

TEST(QpTableTest, AHoldOutlivesTheTable) {
  auto table = std::make_unique<QpTable>();
  const auto held = table->Hold(Must(table->Create(kIwarp)));
  table.reset();
  held->Close();
  EXPECT_THAT(held->Start(stream, {}, [] {}),
              FailsWith(ErrorCode::kInvalidArgument, "state error"));
}

}  // namespace
}  // namespace portcap::fabric
