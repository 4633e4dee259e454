// A forked child has a copy of every descriptor, so closing one does not take it out of a poller.

#include <array>
#include <future>
#include <list>

#include "portcap/base/blocking_io.h"
#include "portcap/tests/consumer/fixture.h"
#include "portcap/tests/lab/child.h"

namespace portcap {
namespace {

class ForkTest : public EachFabricTest {
 protected:
  void Fork() { children_.emplace_back(pause); }

  void ChangeAnotherPort(const std::string& host) {
    Apply({Kind::kPortDown, host, OnIwarp() ? Ib().port : Iwarp().port});
    Must(On(host).host->Current());
  }

 private:
  std::list<lab::Child> children_;
};

TEST_P(ForkTest, AListenerFallsQuietAfterTheHostChanges) {
  const int fd = Must(listener.fd());
  EXPECT_FALSE(Must(listener.PollRequest()));
  Fork();
  ChangeAnotherPort("b");
  EXPECT_TRUE(IsReadable(fd));
  EXPECT_FALSE(Must(listener.PollRequest()));
  EXPECT_FALSE(IsReadable(fd));
}

TEST_P(ForkTest, AGroupFallsQuietAfterTheHostChanges) {
  PollGroup group = Must(PollGroup::Create(On("b")));
  const int fd = group.fd();
  Must(listener.JoinGroup(group, 1));
  const auto serve = [&] {
    std::array<GroupEvent, 2> events{};
    EXPECT_EQ(Must(group.Await(events, kLongWait)), 1);
    EXPECT_FALSE(Must(listener.PollRequest()));
    EXPECT_EQ(Must(group.Poll(events)), 0);
  };
  serve();
  Fork();
  ChangeAnotherPort("b");
  serve();
  EXPECT_FALSE(IsReadable(fd));
}

TEST_P(ForkTest, AConnectionIsQuietWhateverItsHandshakeWaitedFor) {
  auto accepted = std::async(
      std::launch::async, [&] { return Must(Must(listener.AwaitRequest(kLongWait)).Accept({})); });
  PendingConnection pending = StartConnect(Peer(), {}, On("a"));
  const int fd = Must(pending.fd());
  std::optional<Connection> client;
  while (!(client = Must(pending.Poll()))) {
    Fork();
    ASSERT_TRUE(IsReadable(fd, kLongWait));
  }
  Connection server = accepted.get();
  EXPECT_EQ(Carry(*client, server), "hello");
  EXPECT_FALSE(Must(client->PollCompletion()));
  ChangeAnotherPort("a");
  EXPECT_FALSE(Must(client->PollCompletion()));
  EXPECT_FALSE(IsReadable(fd));
}

INSTANTIATE_TEST_SUITE_P(, ForkTest, testing::Values(Ib(), Roce(), Iwarp()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace portcap
