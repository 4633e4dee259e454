#include "portcap/addr/port_events.h"

#include <net/if.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "portcap/addr/host_feed.h"
#include "portcap/addr/linux/host_monitor.h"
#include "portcap/addr/linux/live_host.h"
#include "portcap/addr/test_host.h"
#include "portcap/base/blocking_io.h"
#include "portcap/base/testing.h"
#include "portcap/capabilities/diff.h"

namespace portcap {
namespace {

using namespace std::chrono_literals;
using enum PortEventType;

constexpr Duration kTimeout = 30s;

// A host with one port, and a kernel that says what it is told to.
class Kernel final : public HostReader, public std::enable_shared_from_this<Kernel> {
 public:
  Kernel() { host_.AddPort("dev0", Protocol::kInfiniBand, std::nullopt, {}); }

  enum class Word { kReport, kNotice, kSettling, kNone };

  void SetUp(bool up, Word word = Word::kReport) {
    const std::scoped_lock lock(mutex_);
    if (word == Word::kSettling) {
      late_ = up;
    } else {
      host_.table.ports[0].state = up ? PortState::kActive : PortState::kDown;
    }
    if (word == Word::kReport) reports_.push_back({"dev0/1", up});
    if (word != Word::kNone) eventfd_write(announced_.get(), 1);
  }

  Result<std::shared_ptr<const Host>> Read() const override {
    const std::scoped_lock lock(mutex_);
    if (failing) return SystemError("read the host", EIO);
    ++reads;
    auto host = std::make_shared<Host>(host_);
    if (late_) host_.table.ports[0].state = *late_ ? PortState::kActive : PortState::kDown;
    return host;
  }

  Result<std::unique_ptr<HostSubscription>> Subscribe() const override {
    ++subscriptions;
    return std::make_unique<Subscription>(shared_from_this());
  }

  mutable std::atomic<int> reads = 0;
  mutable std::atomic<int> subscriptions = 0;
  std::atomic<bool> failing = false;
  bool polled = false;

 private:
  struct Subscription final : HostSubscription {
    explicit Subscription(std::shared_ptr<const Kernel> of) : kernel(std::move(of)) {}

    int fd() const override { return kernel->announced_.get(); }

    Notices Drain() override {
      const std::scoped_lock lock(kernel->mutex_);
      eventfd_t count = 0;
      return {.ports = eventfd_read(fd(), &count) == 0,
              .reports = std::exchange(kernel->reports_, {})};
    }

    Result<Reading> Read(const Host*, const Notices&) override {
      return Reading{.host = PORTCAP_TRY(kernel->Read()), .polled = kernel->polled};
    }

    std::shared_ptr<const Kernel> kernel;
  };

  const Fd announced_{eventfd(0, EFD_NONBLOCK)};
  mutable std::mutex mutex_;
  mutable TestHost host_;
  mutable std::vector<PortReport> reports_;
  std::optional<bool> late_;  // Shows only from the second reading on.
};

class PortEventsTest : public testing::Test {
 protected:
  PortEvents Open(PortFilter filter = {}) {
    return Must(PortEvents::Open(source_, std::move(filter)));
  }
  bool ShowsUp() { return IsActive(Must(source_->Current())->table.ports[0]); }

  const std::shared_ptr<Kernel> kernel_ = std::make_shared<Kernel>();
  const std::shared_ptr<HostSource> source_ = MonitoredHostSource(kernel_);
};

TEST_F(PortEventsTest, ASourceReadsAfreshExceptWhileSomeoneWatches) {
  EXPECT_NE(Must(source_->Current()), Must(source_->Current()));
  EXPECT_EQ(kernel_->subscriptions, 0);
  auto latch = Must(source_->NextChange());
  EXPECT_EQ(latch, Must(source_->NextChange()));
  EXPECT_EQ(Must(source_->Current()), Must(source_->Current()));
  EXPECT_EQ(kernel_->reads, 3);

  latch.reset();
  kernel_->SetUp(false, Kernel::Word::kNone);
  EXPECT_FALSE(ShowsUp());
}

TEST_F(PortEventsTest, CurrentShowsEachChangeThatHasBeenAnnounced) {
  for (int round = 0; round < 500; ++round) {
    const auto latch = Must(source_->NextChange());
    ASSERT_EQ(ShowsUp(), round % 2 == 0);
    kernel_->SetUp(round % 2 != 0);
    ASSERT_EQ(ShowsUp(), round % 2 != 0);
    ASSERT_TRUE(latch->IsSet());
  }
  EXPECT_EQ(kernel_->subscriptions, 1);
}

TEST_F(PortEventsTest, ARefreshThatFindsNothingSetsNoLatch) {
  const auto latch = Must(source_->NextChange());
  const auto before = Must(source_->Current());
  kernel_->SetUp(true, Kernel::Word::kNotice);
  EXPECT_EQ(Must(source_->Current()), before);
  EXPECT_EQ(kernel_->reads, 2);
  EXPECT_FALSE(latch->IsSet());
}

TEST_F(PortEventsTest, AFailedReadingIsReportedAndMadeAgain) {
  PortEvents events = Open();
  kernel_->failing = true;
  kernel_->SetUp(false);
  EXPECT_FALSE(source_->Current());
  kernel_->failing = false;
  EXPECT_EQ(Must(events.Next(kTimeout)).type, kPortDown);
}

TEST_F(PortEventsTest, WhatFollowsAnAnnouncementIsFound) {
  PortEvents events = Open();
  kernel_->SetUp(false, Kernel::Word::kSettling);
  EXPECT_TRUE(IsReadable(events.fd(), kTimeout));
  EXPECT_EQ(Must(events.Next(0s)).type, kPortDown);
}

TEST_F(PortEventsTest, WhatIsNeverAnnouncedIsPolled) {
  kernel_->polled = true;
  const auto latch = Must(source_->NextChange());
  kernel_->SetUp(false, Kernel::Word::kNone);
  EXPECT_TRUE(IsReadable(latch->fd(), kTimeout));
}

TEST_F(PortEventsTest, TheDescriptorIsReadableWhileEventsWait) {
  PortEvents events = Open();
  EXPECT_FALSE(IsReadable(events.fd()));
  kernel_->SetUp(false);
  kernel_->SetUp(true);
  for (const PortEventType type : {kPortDown, kPortUp}) {
    EXPECT_TRUE(IsReadable(events.fd(), kTimeout));
    EXPECT_EQ(Must(events.Next(0s)).type, type);
  }
  EXPECT_THAT(events.Next(0s), FailsWith(ErrorCode::kTimedOut, "no port event"));
  EXPECT_FALSE(IsReadable(events.fd()));
}

TEST_F(PortEventsTest, ASlowReaderMissesNoFlap) {
  constexpr int kChanges = 1000;
  PortEvents events = Open();
  for (int change = 0; change < kChanges; ++change) {
    kernel_->SetUp(change % 2 != 0);
    Must(source_->Current());
  }
  int heard = 0;
  while (events.Next(0s)) ++heard;
  EXPECT_EQ(heard, kChanges);
}

TEST(HostFeedTest, ChangesThatTouchNoPortPushOutNoEvent) {
  HostFeed feed;
  const auto publish = [&](PortState state, std::size_t serial) {
    const Port port{.device = {.name = "mlx5_0"}, .number = 1, .state = state};
    feed.Publish(std::make_shared<Host>(Host{.name = std::to_string(serial), .table = {{port}}}));
  };
  publish(PortState::kActive, 0);
  const std::shared_ptr<const Host> seen = feed.host();
  publish(PortState::kDown, 0);
  for (std::size_t serial = 0; serial <= HostFeed::kChangesRemembered; ++serial) {
    publish(PortState::kActive, serial);
  }
  EXPECT_THAT(feed.EventsBetween(seen, feed.host()),
              testing::Optional(testing::ElementsAre(testing::Field(&PortEvent::type, kPortDown),
                                                     testing::Field(&PortEvent::type, kPortUp))));
}

TEST_F(PortEventsTest, AReaderThatFallsFarBehindGetsTheDifference) {
  PortEvents events = Open();
  for (std::size_t round = 0; round <= HostFeed::kChangesRemembered; ++round) {
    kernel_->SetUp(round % 2 != 0);
    Must(source_->Current());
  }
  EXPECT_EQ(Must(events.Next(0s)).type, kPortDown);
  EXPECT_FALSE(events.Next(0s));
}

TEST_F(PortEventsTest, AWaitEndsAtItsTimeOrWhenCancelled) {
  EXPECT_THAT(AwaitPortEvent(FixedHostSource({}), {}, 1ms),
              FailsWith(ErrorCode::kTimedOut, "1 ms"));
  PortEvents events = Open({.types = {kPortUp}});
  kernel_->SetUp(false);
  std::stop_source stop;
  auto waited = std::async([&] { return events.Next({kForever, stop.get_token()}); });
  stop.request_stop();
  EXPECT_THAT(waited.get(), FailsWith(ErrorCode::kCancelled, ""));
}

TEST_F(PortEventsTest, ACallbackTakesNoSignalsAndMayEndItself) {
  const auto blocked = std::make_shared<std::promise<bool>>();  // The thread outlives the test.
  std::optional<PortCallback> callback;
  callback.emplace(Must(
      PortCallback::Start(Open(), [&, blocked](const Result<PortEvent>& event, const Host& host) {
        EXPECT_EQ(event->type, kPortDown);
        EXPECT_FALSE(IsActive(host.table.ports[0]));
        sigset_t mask;
        pthread_sigmask(SIG_BLOCK, nullptr, &mask);
        callback.reset();
        blocked->set_value(sigismember(&mask, SIGTERM) == 1);
      })));
  kernel_->SetUp(false);
  EXPECT_TRUE(blocked->get_future().get());
}

TEST_F(PortEventsTest, AForkedChildLeavesItsParentsWatchAlone) {
  std::optional<PortEvents> events = Open();
  const pid_t child = fork();
  if (child == 0) {
    const int reads = kernel_->reads;
    const bool read_afresh = source_->Current() && kernel_->reads > reads;
    events.reset();
    _exit(read_afresh ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  kernel_->SetUp(false);
  EXPECT_EQ(Must(events->Next(kTimeout)).type, kPortDown);
}

TEST(LiveHostTest, EachThreadSeesItsOwnNetworkNamespace) {
  const std::unique_ptr<HostSource> source = LiveHostSource(nullptr);
  const auto outer = Must(source->NextChange());
  const std::vector<Link> outer_links = Must(source->Current())->links;
  std::async(std::launch::async, [&] {
    if (unshare(CLONE_NEWNET) != 0) GTEST_SKIP() << "this user cannot make a network namespace";
    const auto inner = Must(source->NextChange());
    EXPECT_NE(inner, outer);
    EXPECT_EQ(FindLink(Must(source->Current())->links, "lo")->carrier, false);

    ifreq loopback{.ifr_ifrn = {"lo"}};
    loopback.ifr_flags = IFF_UP;
    ASSERT_EQ(ioctl(Fd(socket(AF_INET, SOCK_DGRAM, 0)).get(), SIOCSIFFLAGS, &loopback), 0);
    EXPECT_EQ(FindLink(Must(source->Current())->links, "lo")->carrier, true);
    EXPECT_TRUE(inner->IsSet());
  }).get();
  EXPECT_EQ(Must(source->Current())->links, outer_links);
}

}  // namespace
}  // namespace portcap
