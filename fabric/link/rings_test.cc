#include "portcap/fabric/link/rings.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <deque>
#include <functional>
#include <map>

#include "portcap/base/rng.h"
#include "portcap/base/testing.h"

namespace portcap::fabric::link {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::size_t kLarge = 4096;

// Has a mapping of its own, as a process would, and keeps the number that starts each packet.
class Member final : public Rings::Receiver {
 public:
  Member(const SharedMemory& hub, MemberId id, TimerQueue& timer_queue)
      : place(std::make_shared<Membership>(SharedMemory::Map(Fd(dup(hub.fd())), id), id,
                                           hub.control(id).lease)),
        timer_queue_(timer_queue) {}

  static Route To(const Member& other, std::uint32_t fence = 0) {
    return {.way = Route::Way::kRing, .receiver = other.place->id(), .fence = fence};
  }

  bool Send(const Route& route, std::uint32_t number, std::size_t size = kLarge, QpName qp = {}) {
    if (!rings.HasRoom(route, qp)) return false;
    std::ranges::copy(BytesOf(number), rings.Reserve(route, size, true).begin());
    rings.Commit(route, {});
    return true;
  }

  // Returns how many it could send.
  std::uint32_t Fill(const Route& route) {
    std::uint32_t count = 0;
    while (Send(route, count)) ++count;
    return count;
  }

  std::vector<std::uint32_t> Take() {
    rings.Receive();
    return std::exchange(received, {});
  }

  const std::shared_ptr<Membership> place;
  Rings rings{place, *this};
  std::vector<std::uint32_t> received;
  std::vector<std::uint32_t> resumed;
  std::function<void(QpName)> on_room;

 private:
  void OnRingPacket(const Packet& packet) override {
    received.push_back(Load<std::uint32_t>(Bytes(packet.content.begin(), packet.content.end())));
  }
  void OnRoom(QpName qp) override {
    resumed.push_back(qp.number);
    if (on_room) on_room(qp);
  }
  Timer After(Duration delay, TimerQueue::Work work) override {
    return timer_queue_.After(delay, std::move(work));
  }

  TimerQueue& timer_queue_;
};

class RingsTest : public testing::Test {
 protected:
  Member& Add() {
    return members.emplace_back(*memory, static_cast<MemberId>(members.size()), timer_queue);
  }

  const std::unique_ptr<SharedMemory> memory = SharedMemory::Create();
  TimerQueue timer_queue;
  std::deque<Member> members;
  Member& a = Add();
  Member& b = Add();
};

TEST_F(RingsTest, KeepsEveryPairsOrderUnderRandomUse) {
  for (int i = 0; i < 6; ++i) Add();
  Rng rng(1);
  constexpr std::uint32_t kSenderShift = 24;
  std::map<std::pair<std::size_t, std::size_t>, std::uint32_t> sent;
  std::map<std::pair<std::size_t, std::size_t>, std::uint32_t> taken;
  const auto take = [&](std::size_t at) {
    for (const std::uint32_t number : members[at].Take()) {
      const std::uint32_t expected = taken[{number >> kSenderShift, at}]++;
      ASSERT_EQ(number % (1 << kSenderShift), expected);
    }
  };
  for (int step = 0; step < 50'000; ++step) {
    const std::size_t from = rng.Below(members.size());
    const std::size_t to = rng.Below(members.size());
    const auto number = static_cast<std::uint32_t>(from << kSenderShift) | sent[{from, to}];
    const std::size_t size = rng.Pick(std::array{4U, 60U, 61U, 5000U});
    if (members[from].Send(Member::To(members[to]), number, size)) ++sent[{from, to}];
    if (rng.OneIn(100)) take(to);
    if (rng.OneIn(1000)) timer_queue.Advance(1s);
  }
  for (std::size_t at = 0; at < members.size(); ++at) take(at);
  EXPECT_EQ(taken, sent);
  EXPECT_GT((sent[{0, 1}]), 2 * Ring::kSize);
}

TEST_F(RingsTest, AFullRingGivesItsQpsTurnsAndKeepsRoomForAcknowledgements) {
  const Route route = Member::To(b);
  EXPECT_EQ(a.Fill(route), Rings::kMaxInFlight);
  for (const std::uint32_t qp : {1U, 2U, 1U}) EXPECT_FALSE(a.Send(route, 0, kLarge, {0, qp}));
  EXPECT_THAT(a.rings.Reserve(route, 16, false), IsEmpty());
  for (std::uint32_t i = 0; i < Rings::kMaxInFlight; ++i) {
    ASSERT_EQ(a.rings.Reserve(route, 16, true).size(), 16U);
    a.rings.Commit(route, {});
  }
  a.on_room = [&](QpName qp) {
    while (a.Send(route, 0, kLarge, qp)) {
    }
  };
  for (int i = 0; i < 4; ++i) {
    b.Take();
    a.Take();
  }
  EXPECT_THAT(a.resumed, ElementsAre(0, 1, 2, 0));
}

TEST_F(RingsTest, StoppedReceiversHoldUpNobodyForLong) {
  std::uint32_t held = 0;
  for (int i = 0; i < 20; ++i) held += a.Fill(Member::To(Add()));
  EXPECT_EQ(held, Segment::kCommonSlots);
  EXPECT_FALSE(a.Send(Member::To(b), 0, kLarge, {0, 7}));
  timer_queue.Advance(Rings::kSlotTimeout);
  EXPECT_THAT(a.resumed, testing::Contains(7));
  for (std::uint32_t i = 0; i < 100; ++i) {
    ASSERT_TRUE(a.Send(Member::To(b), i));
    ASSERT_FALSE(a.Send(Member::To(b), i));
    ASSERT_THAT(b.Take(), ElementsAre(i));
    a.Take();
  }
}

TEST_F(RingsTest, APacketWaitsForTheHubsEarlierMessages) {
  a.Send(Member::To(b), 1);
  a.Send(Member::To(b, 5), 2);
  a.Send(Member::To(b), 3);
  b.rings.ReceiveAfter(4);
  EXPECT_THAT(b.Take(), ElementsAre(1));
  EXPECT_TRUE(a.rings.IsWaiting(Member::To(b), 1));
  EXPECT_FALSE(a.rings.IsWaiting(Member::To(b), 0));
  b.rings.ReceiveAfter(5);
  EXPECT_THAT(b.Take(), ElementsAre(2, 3));
}

TEST_F(RingsTest, TakesWhatADeadSenderLeftAndThenServesItsSuccessor) {
  a.Fill(Member::To(b));
  b.Send(Member::To(a), 9);
  a.place->doorbell().TakeMarks([](MemberId) {});  // As if it had died before the mark.
  const std::uint32_t epoch = a.rings.epoch();
  a.rings.Forget(1);
  EXPECT_THAT(a.Take(), ElementsAre(9));
  EXPECT_THAT(a.resumed, ElementsAre(0));
  EXPECT_NE(a.rings.epoch(), epoch);

  ++memory->control(1).lease;
  ASSERT_TRUE(memory->Clear(1));
  Member next(*memory, 1, timer_queue);
  EXPECT_EQ(a.Fill(Member::To(next)), Rings::kMaxInFlight);
  EXPECT_THAT(b.Take(), IsEmpty());
  EXPECT_EQ(next.Take().size(), Rings::kMaxInFlight);
}

TEST_F(RingsTest, KeepsNoPageForAPeerThatHasGone) {
  for (int i = 0; i < 20; ++i) a.Fill(Member::To(Add()));
  timer_queue.Advance(Rings::kSlotTimeout);  // From now on, each peer gets a slot of its own.
  const auto blocks_after_visits = [&](MemberId first, MemberId end) {
    for (MemberId id = first; id < end; ++id) {
      Member visitor(*memory, id, timer_queue);
      EXPECT_TRUE(a.Send(Member::To(visitor), id));
      EXPECT_THAT(visitor.Take(), ElementsAre(id));
      a.rings.Forget(id);
      EXPECT_TRUE(memory->Clear(id));
    }
    struct stat status{};
    EXPECT_EQ(fstat(memory->fd(), &status), 0);
    return status.st_blocks;
  };
  for (MemberId id = 100; id < 200; ++id) {  // The hub's own pages stay.
    ++memory->control(id).lease;
    memory->doorbell(id).Reset();
  }
  const blkcnt_t before = blocks_after_visits(100, 101);
  EXPECT_EQ(blocks_after_visits(101, 200), before);
}

TEST_F(RingsTest, ASenderThatHearsNothingBackStillFindsRoom) {
  for (std::uint32_t i = 0; i < 1000; ++i) {
    ASSERT_EQ(a.rings.Reserve(Member::To(b), kLarge, false).size(), kLarge);
    a.rings.Commit(Member::To(b), {});
    ASSERT_EQ(b.Take().size(), 1U);
  }
}

TEST_F(RingsTest, APeerThatScribblesHarmsNoOtherPair) {
  Member& c = Add();
  Rng rng(2);
  Ring& ring = b.place->memory().segment(1).receivers[0].ring;
  for (std::uint32_t i = 0; i < 5000; ++i) {
    for (Descriptor& descriptor : ring.descriptors) {
      descriptor.size = static_cast<std::uint32_t>(rng.Next() >> (32 + rng.Below(32)));
      descriptor.slot = static_cast<std::uint16_t>(rng.Next() >> (48 + rng.Below(16)));
      descriptor.address.gid_type = static_cast<std::uint8_t>(rng.Below(5));
    }
    const std::uint32_t consumed = a.place->memory().segment(0).receivers[1].ring.consumed;
    ring.produced = consumed + static_cast<std::uint32_t>(rng.OneIn(2) ? rng.Below(3) : rng.Next());
    ring.consumed = static_cast<std::uint32_t>(rng.Next() >> (32 + rng.Below(32)));
    a.place->doorbell().Mark(1);
    a.place->doorbell().Mark(static_cast<MemberId>(rng.Below(kMaxMembers)));
    a.Send(Member::To(b), 0);
    a.Take();
    ASSERT_TRUE(a.Send(Member::To(c), i));
    ASSERT_THAT(c.Take(), ElementsAre(i));
  }
}

TEST_F(RingsTest, AProcessCanWriteOnlyItsOwnSegment) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "under ThreadSanitizer, the members in one process share a mapping";
#endif
  const Fd zeros(open("/dev/zero", O_RDONLY | O_CLOEXEC));
  const SharedMemory& mapping = a.place->memory();
  EXPECT_EQ(read(zeros.get(), &mapping.segment(0), 1), 1);
  EXPECT_EQ(read(zeros.get(), &mapping.segment(1), 1), -1);
  EXPECT_EQ(read(zeros.get(), &mapping.control(0), 1), -1);
  EXPECT_NE(ftruncate(memory->fd(), 0), 0);
}

TEST_F(RingsTest, ASleeperIsWokenUnlessItsProgramPolls) {
  using enum Doorbell::Attention;
  Doorbell& doorbell = b.place->doorbell();
  const auto wakes = [&](Doorbell::Attention attention, bool one_sided) {
    doorbell.attention = attention;
    const std::uint32_t ticket = doorbell.StartSleep();
    a.rings.Reserve(Member::To(b), 4, true);
    a.rings.Commit(Member::To(b), {.one_sided = one_sided});
    const bool woken = doorbell.StartSleep() != ticket;
    doorbell.Sleep(ticket, {});
    return woken;
  };
  EXPECT_TRUE(wakes(kNone, false));
  EXPECT_FALSE(wakes(kBetweenPolls, false));
  EXPECT_TRUE(wakes(kBetweenPolls, true));
  EXPECT_FALSE(wakes(kPolling, true));
}

}  // namespace
}  // namespace portcap::fabric::link
