// Connections that are polled as one.

#include <array>
#include <map>

#include "portcap/base/blocking_io.h"
#include "portcap/tests/guarantees/testbed.h"

namespace portcap::guarantees {
namespace {

using namespace std::chrono_literals;
using enum GroupEvent::Kind;

// A server whose listener, handshakes and connections are all in one group, behind one descriptor.
class GroupServer {
 public:
  static constexpr std::uint64_t kListener = 1000;

  GroupServer(Listener& listener, const Environment& environment)
      : group(Must(PollGroup::Create(environment))), listener_(listener) {
    Must(listener_.JoinGroup(group, kListener));
  }

  // Connection N of the server is to client N.
  std::vector<Connection> Meet(std::size_t count, const Environment& from,
                               ConnectionOptions options = {}) {
    options_ = std::move(options);
    std::vector<Connection> clients;
    while (clients.size() < count) {
      std::optional<PendingConnection> calling = StartConnect(listener_.endpoints(), {}, from);
      while (calling || !accepting_.empty()) {
        const int calls = calling ? Must(calling->fd()) : -1;
        if (Must(WaitReadable({group.fd(), calls}, Deadline(kLongWait))).value() != calls) {
          Serve();
        } else if (std::optional<Connection> client = Must(calling->Poll())) {
          clients.push_back(*std::move(client));
          calling.reset();
        }
      }
    }
    return clients;
  }

  // By way of the descriptor.
  GroupEvent Next() {
    while (events_.empty()) {
      if (!IsReadable(group.fd(), kLongWait)) throw std::runtime_error("the group stayed silent");
      Serve();
    }
    const GroupEvent next = events_.front();
    events_.erase(events_.begin());
    return next;
  }

  void Serve() {
    std::array<GroupEvent, 2> batch{};
    while (const std::size_t count = Must(group.Poll(batch))) {
      for (const GroupEvent& event : std::span(batch).first(count)) Handle(event);
    }
  }

  PollGroup group;
  std::map<std::uint64_t, Connection> connections;

 private:
  void Handle(const GroupEvent& event) {
    if (event.kind != kReady) return events_.push_back(event);
    if (event.member == kListener) {
      while (std::optional<Request> request = Must(listener_.PollRequest())) {
        options_.group = group;
        options_.group_tag = accepted_++;
        accepting_.emplace(options_.group_tag, Must(std::move(*request).StartAccept(options_)));
      }
    } else if (std::optional<Connection> connection = Must(accepting_.at(event.member).Poll())) {
      connections.emplace(event.member, *std::move(connection));
      accepting_.erase(event.member);
    }
  }

  Listener& listener_;
  ConnectionOptions options_;
  std::uint64_t accepted_ = 0;
  std::map<std::uint64_t, PendingConnection> accepting_;
  std::vector<GroupEvent> events_;
};

TEST_P(GuaranteeTest, AGroupReportsEachCompletionAndEndUnderItsConnectionsTag) {
  constexpr std::size_t kCount = 10;  // More than its first CQ has room for.
  GroupServer server(listener, testbed->server);
  std::vector<Connection> clients = server.Meet(kCount, testbed->client);
  const Buffer inboxes(kCount);
  const Buffer letters = BufferOf("abcdefghij");
  for (auto& [tag, connection] : server.connections) {
    Must(connection.PostReceive(inboxes.slice(tag, 1), 100 + tag));
    Must(connection.PostReceive({}, 200 + tag));
  }
  for (std::size_t i = kCount; i-- > 0;) {
    Must(clients[i].PostSend(letters.slice(i, 1)));
    const GroupEvent event = server.Next();
    EXPECT_EQ(std::tuple(event.kind, event.member, event.completion.wr_id),
              std::tuple(kCompletion, i, 100 + i));
  }
  EXPECT_EQ(TextIn(inboxes), TextIn(letters));

  Must(clients[3].Disconnect(kLongWait));
  const GroupEvent flushed = server.Next();
  EXPECT_EQ(std::pair(flushed.completion.wr_id, flushed.completion.status),
            std::pair(std::uint64_t{203}, IBV_WC_WR_FLUSH_ERR));
  const GroupEvent ended = server.Next();
  EXPECT_EQ(std::pair(ended.kind, ended.member), std::pair(kEnded, std::uint64_t{3}));
  EXPECT_THAT(server.connections.at(3).PollCompletion(),
              FailsWith(ErrorCode::kDisconnected, "ended"));
  std::array<GroupEvent, 1> none{};
  EXPECT_THAT(server.group.Await(none, 20ms), FailsWith(ErrorCode::kTimedOut, "group"));
  EXPECT_THAT(server.connections.at(0).fd(), FailsWith(ErrorCode::kInvalidArgument, "poll group"));
}

TEST_P(GuaranteeTest, AGroupSharesItsCqButKeepsPeersApart) {
  GroupServer server(listener, testbed->server);
  std::vector<Connection> clients = server.Meet(2, testbed->client);
  const Buffer secret(4, Access::kWrite);
  const Buffer text = BufferOf("evil");
  EXPECT_FALSE(Writes(clients[1], text, Must(server.connections.at(0).Expose(secret))));
  EXPECT_EQ(TextIn(secret), "");
  EXPECT_EQ(server.connections.at(0).qp()->send_cq, server.connections.at(1).qp()->send_cq);
  EXPECT_EQ(Carry(clients[0], server.connections.at(0)), "hello");
}

TEST_P(GuaranteeTest, AMembersOwnWaitLeavesTheOthersCompletionsToTheGroup) {
  GroupServer server(listener, testbed->server);
  std::vector<Connection> clients = server.Meet(2, testbed->client);
  Must(server.connections.at(1).PostReceive({}, 9));
  server.Serve();
  Must(clients[1].PostSend({}));
  Must(clients[1].Flush(kLongWait));
  EXPECT_EQ(Carry(clients[0], server.connections.at(0)), "hello");
  EXPECT_EQ(server.Next().completion.wr_id, 9U);
}

TEST_P(GuaranteeTest, AGroupOutlastsTheCompletionsOfMembersThatHaveGone) {
  GroupServer server(listener, testbed->server);
  std::vector<Connection> first = server.Meet(1, testbed->client);
  const auto fill = [](Connection& connection) -> Result<void> {
    while (connection.PostReceive({})) continue;
    return {};
  };
  // Together they flush more than the CQ holds.
  for (std::uint64_t tag = 1; tag <= 6; ++tag) {
    const std::vector<Connection> client =
        server.Meet(1, testbed->client, {.queue_depth = 256, .prepare = fill});
    server.connections.at(tag).Abort();
    server.connections.erase(tag);
  }
  Must(server.connections.at(0).PostReceive({}, 5));
  Must(first[0].PostSend({}));
  EXPECT_EQ(server.Next().completion.wr_id, 5U);
}

TEST_P(GuaranteeTest, AGroupNoticesAPeerThatHasDied) {
  GroupServer server(listener, testbed->server);
  std::vector<Connection> clients = server.Meet(
      1, testbed->client, {.retries = {.count = 1, .ack_timeout = 50ms}, .keepalive = 200ms});
  Carry(clients[0], server.connections.at(0));
  testbed->Cut(clients[0]);
  EXPECT_EQ(server.Next().kind, kEnded);
  EXPECT_THAT(server.connections.at(0).PollCompletion(), FailsWith(ErrorCode::kUnreachable, ""));
  clients[0].Abort();
}

}  // namespace
}  // namespace portcap::guarantees
