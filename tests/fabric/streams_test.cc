// What faults do to datagrams, and how streams hide them.

#include "portcap/fabric/streams.h"

#include <algorithm>
#include <cerrno>

#include "portcap/base/testing.h"

namespace portcap::fabric {
namespace {

using namespace std::chrono_literals;
using enum Segment::Kind;
using testing::ElementsAre;

constexpr int kOpenStill = -1;

class WireTest : public testing::Test, Tap {
 protected:
  struct Reading {
    std::unique_ptr<Streams::Stream> stream;
    std::string text;
    int pieces = 0;
    int end = kOpenStill;

    void Take(std::unique_ptr<Streams::Stream> taken) {
      stream = std::move(taken);
      const auto on_data = [this](ByteView bytes) {
        text += TextOf(bytes);
        ++pieces;
      };
      stream->Read({on_data, [this](int os_error) { end = os_error; }});
    }
  };

  // Of datagrams sent a millisecond apart.
  std::vector<Duration> Arrivals(const Faults& faults, const FabricPort& to) {
    wires_.SetFaults(0, faults);
    std::vector<Duration> all;
    for (int i = 0; i < 1000; ++i) {
      std::ranges::copy(wires_.Carry(near_, to, i * 1ms, 0), std::back_inserter(all));
    }
    return all;
  }

  void Call() {
    caller_.Take(
        streams_.Open({&near_}, {&far_}, [this](auto stream) { callee_.Take(std::move(stream)); }));
  }

  void OnPacket(Duration, const ib::PathRecord&, ByteView) override {}
  void OnSegment(Duration, const Segment& segment) override { tapped_.push_back(segment.kind); }

  const Port port_;
  FabricPort near_{.host = 0, .port = &port_, .carrier = true};
  FabricPort far_{.host = 1, .port = &port_, .carrier = true};
  std::vector<Segment::Kind> tapped_;
  TimerQueue timer_queue_;
  LossyWires wires_{{Wire{}, Wire{.faults = {.drop = 0.5}}}, 1};
  Streams streams_{timer_queue_, wires_, this};
  Reading caller_;
  Reading callee_;
};

TEST(RngTest, GivesSplitMix64sPublishedValues) {
  Rng chance(0);
  EXPECT_EQ(chance.Next(), 0xe220a8397b1dcdaf);
  EXPECT_EQ(chance.Next(), 0x6e789e6aa1b965f4);
}

TEST_F(WireTest, DatagramsAreLostAndCopiedAsOftenAsAsked) {
  const auto count = [&](const Faults& faults, const FabricPort& to) {
    return static_cast<double>(Arrivals(faults, to).size());
  };
  EXPECT_EQ(count({}, far_), 1000);
  EXPECT_EQ(count({.drop = 1}, far_), 0);
  EXPECT_NEAR(count({.drop = 0.3}, far_), 700, 50);
  EXPECT_NEAR(count({.duplicate = 0.3}, far_), 1300, 50);
  EXPECT_EQ(count({.drop = 1}, near_), 1000) << "it never leaves its host";
  far_.wire = 1;
  EXPECT_NEAR(count({.drop = 0.5}, far_), 250, 50) << "it crosses two wires";
}

TEST_F(WireTest, DelayKeepsTheOrder) {
  const std::vector<Duration> arrivals = Arrivals({.delay = 50ms}, far_);
  EXPECT_TRUE(std::ranges::is_sorted(arrivals));
  EXPECT_THAT(arrivals.back(), testing::AllOf(testing::Gt(1020ms), testing::Le(1049ms)));
}

TEST_F(WireTest, ReorderingDoesNot) {
  const std::vector<Duration> arrivals = Arrivals({.reorder = 0.1}, far_);
  EXPECT_EQ(arrivals.size(), 1000);
  EXPECT_FALSE(std::ranges::is_sorted(arrivals));
}

TEST_F(WireTest, AStreamCarriesBothWaysAndThenEnds) {
  Call();
  caller_.stream->Write(ToBytes("ping"));
  EXPECT_EQ(callee_.stream, nullptr);
  timer_queue_.Advance({});
  callee_.stream->Write(ToBytes("pong"));
  callee_.stream.reset();
  timer_queue_.Advance({});
  EXPECT_EQ(std::tie(callee_.text, caller_.text, caller_.end), std::tuple("ping", "pong", 0));
  EXPECT_EQ(streams_.size(), 1);
  caller_.stream.reset();
  EXPECT_EQ(streams_.size() + timer_queue_.pending(), 0);
  EXPECT_THAT(tapped_, ElementsAre(kOpen, kOpened, kData, kData, kClose, kClose));
}

TEST_F(WireTest, FaultsOnlyCutAStreamAndSlowIt) {
  wires_.SetFaults(0, {.drop = 0.3, .duplicate = 0.5, .reorder = 0.5, .delay = 10ms});
  Call();
  std::string sent;
  for (int i = 0; i < 100; ++i) {
    const std::string line = "line " + std::to_string(i);
    caller_.stream->Write(ToBytes(line));
    sent += line;
  }
  caller_.stream.reset();
  timer_queue_.Advance(1s);
  EXPECT_LT(callee_.text.size(), sent.size());
  timer_queue_.Advance(1h);
  EXPECT_EQ(callee_.text, sent);
  EXPECT_GT(callee_.pieces, 130);
  EXPECT_EQ(callee_.end, 0);
}

TEST_F(WireTest, AStreamWaitsForAPortButNotForever) {
  Call();
  timer_queue_.Advance({});
  far_.carrier = false;
  caller_.stream->Write(ToBytes("one"));
  timer_queue_.Advance(10s);
  EXPECT_EQ(callee_.text, "");
  far_.carrier = true;
  timer_queue_.Advance(10s);
  EXPECT_EQ(callee_.text, "one");

  far_.carrier = false;
  caller_.stream->Write(ToBytes("two"));
  timer_queue_.Advance(924s);
  EXPECT_EQ(caller_.end, kOpenStill);
  timer_queue_.Advance(1s);
  EXPECT_EQ(std::tie(callee_.text, caller_.end, callee_.end),
            std::tuple("one", ETIMEDOUT, ETIMEDOUT));
}

TEST_F(WireTest, AResetEndsBothSidesAndLosesWhatWasOnItsWay) {
  Call();
  timer_queue_.Advance({});
  caller_.stream->Write(ToBytes("lost"));
  streams_.Reset(far_);
  timer_queue_.Advance({});
  EXPECT_EQ(std::tie(callee_.text, caller_.end, callee_.end),
            std::tuple("", ECONNRESET, ECONNRESET));
  EXPECT_EQ(tapped_.back(), kReset);
}

TEST_F(WireTest, AStreamThatIsResetAtOnceIsNeverAnswered) {
  Call();
  streams_.Reset(near_);
  caller_.stream.reset();
  EXPECT_EQ(streams_.size() + timer_queue_.pending(), 0);
}

TEST_F(WireTest, AnUnreachedCalleeStaysSilent) {
  caller_.Take(streams_.Open({&near_}, {}, {}));
  caller_.stream->Write(ToBytes("anyone?"));
  EXPECT_EQ(timer_queue_.pending(), 0);
  caller_.stream.reset();
  EXPECT_EQ(streams_.size(), 0);
  EXPECT_THAT(tapped_, ElementsAre(kOpen));
}

}  // namespace
}  // namespace portcap::fabric
