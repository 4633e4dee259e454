// Connections share channels, devices and paths, and none of them can tell.

#include <atomic>
#include <future>
#include <thread>

#include "portcap/base/file.h"
#include "portcap/base/process/process.h"
#include "portcap/tests/consumer/fixture.h"
#include "portcap/ucma/channel.h"

namespace portcap {
namespace {

class CountedChannels final : public ChannelSource {
 public:
  explicit CountedChannels(std::shared_ptr<ChannelSource> real) : real_(std::move(real)) {}

  Result<std::unique_ptr<Channel>> Open() override {
    if (opened == most) return SystemError("open a channel", EMFILE);
    ++opened;
    return real_->Open();
  }

  std::atomic<int> opened = 0;
  std::atomic<int> most = 1000;

 private:
  const std::shared_ptr<ChannelSource> real_;
};

class SharingTest : public EachFabricTest {
 protected:
  SharingTest() { counted.channels = channels; }

  std::future<std::vector<Connection>> Serve(std::size_t count) {
    return std::async(std::launch::async, [this, count] {
      std::vector<Connection> ends;
      while (ends.size() < count) {
        ends.push_back(
            Must(Must(listener.AwaitRequest(kLongWait)).Accept({.completion_channel = false})));
      }
      return ends;
    });
  }

  // The client is on this thread's channel.
  Ends JoinBlocking() {
    auto serving = Serve(1);
    Connection client = Must(Connect(Peer(), {}, counted));
    return {std::move(client), std::move(serving.get().front())};
  }

  Environment counted = On("a");
  const std::shared_ptr<CountedChannels> channels =
      std::make_shared<CountedChannels>(counted.channels);
};

TEST_P(SharingTest, ConnectEachKeepsTheOrderAndNeedsNoDescriptors) {
  constexpr std::size_t kCount = 150;
  std::vector<std::string> peers(kCount, Peer());
  peers[3] = GetParam().peer + ":7";
  peers[99] = "10.9.9.9:7471";
  auto serving = Serve(kCount - 2);
  auto results = ConnectEach(peers, {.completion_channel = false}, counted);
  std::vector<Connection> servers = serving.get();

  ASSERT_EQ(results.size(), kCount);
  EXPECT_THAT(results[3], FailsWith(ErrorCode::kNoListener, "port 7"));
  EXPECT_THAT(results[99], FailsWith(ErrorCode::kNoRoute, "10.9.9.9"));
  EXPECT_EQ(std::ranges::count_if(results, [](const auto& each) { return !each; }), 2);
  EXPECT_EQ(channels->opened, 1);
  EXPECT_LT(Must(ListDirectory("/proc/self/fd")).size(), kCount);
  EXPECT_EQ(&results.front()->path(), &results.back()->path());

  Must(results.back()->Probe(kLongWait));
  servers.clear();
  for (auto& result : results) {
    if (result) Must(result->AwaitDisconnect(kLongWait));
  }
}

TEST_P(SharingTest, ConnectEachCanBeCancelled) {
  Apply({Kind::kSilenceHost, "b"});
  std::stop_source source;
  source.request_stop();
  const std::vector<std::string> peers(100, Peer());
  const auto results = ConnectEach(peers, {.stop = source.get_token()}, counted);
  ASSERT_EQ(results.size(), peers.size());
  for (const auto& result : results) EXPECT_THAT(result, FailsWith(ErrorCode::kCancelled, ""));
}

TEST_P(SharingTest, AnEventFollowsItsConnectionToAnotherThreadOrAnEventLoop) {
  for (const bool fetched_here : {false, true}) {
    Ends to_thread = JoinBlocking();
    Ends to_loop = JoinBlocking();
    Ends stays = JoinBlocking();
    for (Ends* ends : {&to_thread, &to_loop, &stays}) {
      const Connection gone = std::move(ends->server);
    }
    if (fetched_here) Must(stays.client.AwaitDisconnect(kLongWait));
    Must(std::async([&] { return to_thread.client.AwaitDisconnect(kLongWait); }).get());
    EXPECT_THAT(PollFor(to_loop.client), FailsWith(ErrorCode::kDisconnected, ""));
    Must(stays.client.AwaitDisconnect(kLongWait));
  }
}

TEST_P(SharingTest, ARemovalIsToldToAThreadThatTheIdCannotMoveTo) {
  Ends ends = JoinBlocking();
  Apply({Kind::kRemoveDevice, "a", GetParam().device()});
  EXPECT_THAT(std::async([&] { return ends.client.AwaitDisconnect(kLongWait); }).get(),
              FailsWith(ErrorCode::kDeviceRemoved, GetParam().device()));
}

TEST_P(SharingTest, AThreadThatGetsNoChannelDoesTheConnectionNoHarm) {
  Ends ends = JoinBlocking();
  channels->most = channels->opened.load();
  EXPECT_THAT(std::async([&] { return ends.client.AwaitCompletion(kLongWait); }).get(),
              FailsWith(ErrorCode::kSystem, "open files"));
  Must(ends.client.Probe(kLongWait));
}

TEST_P(SharingTest, WhatLingersServesTheNextConnectionAndThenGoes) {
  const auto token = std::make_shared<std::shared_ptr<const void>>(counted.provider_owner);
  counted.provider_owner = token;
  const long idle = token.use_count();  // An open device holds one more.

  counted.linger = kForever;
  JoinBlocking();
  EXPECT_EQ(token.use_count(), idle + 1);
  counted.linger = std::chrono::milliseconds(1);
  JoinBlocking();
  EXPECT_EQ(channels->opened, 1);
  EXPECT_TRUE(Eventually(Deadline(kLongWait), [&] { return token.use_count() == idle; }));
}

INSTANTIATE_TEST_SUITE_P(, SharingTest, testing::Values(Ib(), Roce(), Iwarp()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace portcap
