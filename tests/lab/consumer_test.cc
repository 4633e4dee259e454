// Connect and Listener on the kernel's CMA and on the software fabric.

#include <algorithm>
#include <future>

#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/consumer/datagram.h"
#include "portcap/provider/domain.h"
#include "portcap/tests/consumer/meeting.h"
#include "portcap/tests/lab/fixture.h"

namespace portcap::lab {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

std::future<Result<Connection, ConnectError>> Call(const Listener& listener,
                                                   const ConnectionOptions& options = {}) {
  return std::async(std::launch::async,
                    [peers = listener.endpoints(), options] { return Connect(peers, options); });
}

// Watching the host keeps some open, which are counted from the start. Its latch comes and goes
// with each change, and a reading opens more for a moment.
std::size_t OpenDescriptors() {
  Must(DefaultEnvironment().host->NextChange());
  const auto lasts = [](const std::string& fd) {
    std::error_code closed;
    const auto file = std::filesystem::read_symlink("/proc/self/fd/" + fd, closed);
    return !closed && file != "anon_inode:[eventfd]";
  };
  std::ptrdiff_t fewest = PTRDIFF_MAX;
  for (int i = 0; i < 3; ++i) {
    fewest = std::min(fewest, std::ranges::count_if(Must(ListDirectory("/proc/self/fd")), lasts));
  }
  return static_cast<std::size_t>(fewest);
}

// Gives out a set number of channels.
struct RationedChannels : ChannelSource {
  int left = 0;

  Result<std::unique_ptr<Channel>> Open() override {
    if (left == 0) return SystemError("open a channel", EMFILE);
    --left;
    return DefaultEnvironment().channels->Open();
  }
};

class ConsumerTest : public DeviceTest {
 protected:
  // An attempt that was left behind ends when the CM's does.
  static void ExpectNothingLeft(std::size_t descriptors) {
    EXPECT_TRUE(Eventually(Deadline(kTimeout), [&] { return OpenDescriptors() <= descriptors; }));
    std::string objects;
    Eventually(Deadline(kTimeout),
               [&] { return (objects = KernelObjects().value_or("")).empty(); });
    EXPECT_EQ(objects, "");
  }
};

TEST_P(ConsumerTest, EachSideGivesARemoteAddressInTheHandshake) {
  const Buffer clients(4, Access::kRead);
  const Buffer servers(4, Access::kWrite);
  std::ranges::copy(ToBytes("ping"), clients.bytes().begin());
  const auto offering = [](const Buffer& memory) {
    return ConnectionOptions{.private_data = ToBytes("replaced"),
                             .prepare = [&](Connection& end) -> Result<void> {
                               EXPECT_THAT(end.SetPrivateData(Bytes(300)),
                                           FailsWith(ErrorCode::kInvalidArgument, "300 bytes"));
                               return end.SetPrivateData(PORTCAP_TRY(end.Expose(memory)).Encode());
                             }};
  };
  auto [client, server] =
      ConnectToSelf(AddressOf("192.0.2.1"), offering(servers), offering(clients));

  const Buffer note(4);
  Must(client.PostWrite(clients, Must(RemoteAddress::Decode(client.private_data()))));
  Must(client.AwaitCompletion(kTimeout));
  Must(server.PostRead(note, Must(RemoteAddress::Decode(server.private_data()))));
  Must(server.AwaitCompletion(kTimeout));
  EXPECT_EQ(TextOf(note.bytes()), "ping");
  EXPECT_EQ(TextOf(servers.bytes()), "ping");
  EXPECT_THAT(client.SetPrivateData({}), FailsWith(ErrorCode::kInvalidArgument, "is over"));
}

TEST_P(ConsumerTest, ALentQpServesOneConnectionAtATime) {
  const Host host = ReadHost();
  const auto domain =
      Must(Domain::Open(DefaultEnvironment().provider, *FindPort(host.table, port())));
  const Owned<ibv_cq> cq = Must(domain->CreateCq(16, nullptr));
  const Owned<ibv_qp> qp = Must(domain->CreateQp(
      {.send_cq = cq.get(), .recv_cq = cq.get(), .cap = {4, 4, 1, 1}, .qp_type = IBV_QPT_RC}));
  Listener listener = Must(Listener::Open("192.0.2.1:0"));
  const auto lend = [&](const Port&) { return OwnVerbs{.qp = qp.get()}; };
  const auto meet = [&] {
    return Meet(StartConnect(listener.endpoints(), {.own_verbs = lend}), listener);
  };
  const Buffer buffer(8);
  const auto carries = [&](Meeting& ends) {
    Must(ends.server->PostReceive(buffer));
    Must(ends.client->PostSend(buffer.first(3)));
    return Must(ends.server->AwaitCompletion(kTimeout)).byte_len == 3;
  };

  Meeting first = meet();
  ASSERT_TRUE(first.client && first.server);
  EXPECT_THAT(meet().client, FailsWith(ErrorCode::kInvalidArgument, "another connection"));
  EXPECT_TRUE(carries(first));

  auto leaving = std::async([&] { return first.server->AwaitDisconnect(kTimeout); });
  Must(first.client->Disconnect(kTimeout));
  Must(leaving.get());
  Meeting second = meet();
  if (OnIwarp()) {
    // On Linux 6.1, siw does not tell a QP's state.
    const bool mute = !Simulated() && Shell("uname -r").starts_with("6.1.");
    EXPECT_THAT(second.client, mute ? FailsWith(ErrorCode::kUnreachable, "CONNECT_ERROR")
                                    : FailsWith(ErrorCode::kInvalidArgument, "cannot reset"));
    return;
  }
  ASSERT_TRUE(second.client && second.server);
  first = {};
  EXPECT_TRUE(carries(second));
}

TEST_P(ConsumerTest, AnswersEachRequestAsTheListenerChooses) {
  const std::size_t descriptors = OpenDescriptors();
  {
    const auto channels = std::make_shared<RationedChannels>();
    channels->left = 1;
    Environment environment = DefaultEnvironment();
    environment.channels = channels;
    Listener listener = Must(Listener::Open("192.0.2.1:0", environment));
    EXPECT_THAT(listener.AwaitRequest(1ms), FailsWith(ErrorCode::kTimedOut, "no request"));

    auto call = Call(listener);
    EXPECT_THAT(listener.AwaitRequest(kTimeout), FailsWith(ErrorCode::kRejected, "open files"));
    EXPECT_THAT(call.get(), FailsWith(ErrorCode::kRejected, "refused"));
    channels->left = 4;

    call = Call(listener, {.private_data = ToBytes("may I")});
    Request request = Must(listener.AwaitRequest(kTimeout));
    EXPECT_EQ(TextOf(request.private_data()), "may I");
    EXPECT_EQ(request.path().port.Name(), port());
    Must(std::move(request).Reject(ToBytes("not now")));
    const Result<Connection, ConnectError> rejected = call.get();
    ASSERT_THAT(rejected, FailsWith(ErrorCode::kRejected, "refused"));
    EXPECT_EQ(TextOf(rejected.error().event.value().parameters.private_data), "not now");

    call = Call(listener);
    Must(listener.AwaitRequest(kTimeout));  // Dropped unanswered.
    EXPECT_THAT(call.get(), FailsWith(ErrorCode::kRejected, "refused"));

    call = Call(listener);
    const auto refuse = [](Connection&) -> Result<void> { return SystemError("prepare", ENOMEM); };
    EXPECT_THAT(Must(listener.AwaitRequest(kTimeout)).Accept({.prepare = refuse}),
                FailsWith(ErrorCode::kSystem, "prepare"));
    EXPECT_THAT(call.get(), FailsWith(ErrorCode::kRejected, "refused"));

    call = Call(listener);
    request = Must(listener.AwaitRequest(kTimeout));
    {
      const Listener gone = std::move(listener);
    }
    const Connection server = Must(std::move(request).Accept({.private_data = ToBytes("yes")}));
    EXPECT_EQ(TextOf(Must(call.get()).private_data()), "yes");
  }
  ExpectNothingLeft(descriptors);
}

TEST_P(ConsumerTest, KeepsToItsTimeLimits) {
  const std::size_t descriptors = OpenDescriptors();
  // Left to itself, the kernel would wait 10 s for siw's reply, and here 7 s for TCP's.
  constexpr Duration kMaxLength = 4s;
  const Deadline silent(kMaxLength);
  EXPECT_THAT(Connect("192.0.2.2:7471", {.timeout = 500ms}),
              FailsWith(ErrorCode::kTimedOut, "does not answer"));
  EXPECT_FALSE(silent.Passed());
  {
    Listener listener = Must(Listener::Open("192.0.2.1:0"));
    const Deadline ignored(kMaxLength);
    auto call = Call(listener, {.timeout = 1500ms});
    Request request = Must(listener.AwaitRequest(kTimeout));
    EXPECT_THAT(call.get(), FailsWith(ErrorCode::kTimedOut, "does not answer"));
    EXPECT_FALSE(ignored.Passed());

    // Only the InfiniBand CM can take a request back. On iWARP it is answered, and then ended.
    Result<Connection, ConnectError> late = std::move(request).Accept();
    if (late) {
      EXPECT_TRUE(OnIwarp());
      EXPECT_TRUE(late->AwaitDisconnect());
    } else {
      EXPECT_THAT(late, FailsWith(ErrorCode::kDisconnected, "gave up"));
    }

    Ends ends = ConnectToSelf(AddressOf("192.0.2.1"));
    EXPECT_THAT(ends.client.AwaitCompletion(1ms), FailsWith(ErrorCode::kTimedOut, "no completion"));
    EXPECT_THAT(ends.client.AwaitDisconnect(1ms), FailsWith(ErrorCode::kTimedOut, "no disconnect"));
  }
  ExpectNothingLeft(descriptors);
}

TEST_P(ConsumerTest, DeliversWhatCameBeforeADisconnect) {
  constexpr std::uint64_t kMessages = 5;
  const Buffer slots(kMessages + 1);
  const auto prepare = [&](Connection& connection) -> Result<void> {
    for (std::uint64_t tag = 0; tag <= kMessages; ++tag) {
      Must(connection.PostReceive(slots.slice(tag, 1), tag));
    }
    return {};
  };
  Ends ends = ConnectToSelf(AddressOf("2001:db8::1"), {.prepare = prepare});
  const Buffer message(1);
  for (std::uint64_t i = 0; i < kMessages; ++i) {
    message.bytes()[0] = static_cast<std::byte>('a' + i);
    Must(ends.client.PostSend(message));
    Must(ends.client.AwaitCompletion());
  }
  auto leaving = std::async(std::launch::async, [&] { return ends.client.Disconnect(); });
  EXPECT_TRUE(ends.server.AwaitDisconnect());
  EXPECT_TRUE(leaving.get());
  for (std::uint64_t i = 0; i < kMessages; ++i) {
    EXPECT_EQ(Must(ends.server.AwaitCompletion()).wr_id, i);
    EXPECT_EQ(slots.bytes()[i], static_cast<std::byte>('a' + i));
  }
  for (int i = 0; i < 2; ++i) {  // The receive that is left over, then nothing.
    EXPECT_THAT(ends.server.AwaitCompletion(), FailsWith(ErrorCode::kDisconnected, "ended"));
  }
  EXPECT_TRUE(ends.server.Disconnect());
}

TEST_P(ConsumerTest, ObjectsMayGoInAnyOrder) {
  const std::size_t descriptors = OpenDescriptors();
  std::string order = "bcs";  // A buffer with a receive posted, the client, and the server.
  do {
    SCOPED_TRACE(order);
    Ends ends = ConnectToSelf(AddressOf("192.0.2.1"));
    std::optional<Connection> client = std::move(ends.client);
    std::optional<Connection> server = std::move(ends.server);
    std::optional<Buffer> buffer(64);
    Must(server->PostReceive(*buffer));
    if (const auto objects = order == "bcs" ? KernelObjects() : std::nullopt) {
      EXPECT_THAT(*objects, HasSubstr("192.0.2.1")) << "leaks would not show";
    }
    for (const char object : order) {
      if (object == 'b') {
        buffer.reset();
        continue;
      }
      (object == 'c' ? client : server).reset();
      if (std::optional<Connection>& other = object == 'c' ? server : client)
        Must(other->AwaitDisconnect());
    }
  } while (std::ranges::next_permutation(order).found);
  ExpectNothingLeft(descriptors);
}

TEST_P(ConsumerTest, TriesEachCandidateOnThePortThatWasGivenOut) {
  Listener listener = Must(Listener::Open(":0"));
  ASSERT_EQ(listener.endpoints().size(), 2);
  const std::uint16_t number = listener.endpoints()[0].port;
  EXPECT_NE(number, 0);
  EXPECT_EQ(listener.endpoints()[1].port, number);

  std::vector<Endpoint> candidates{{AddressOf("198.51.100.1"), number},
                                   {AddressOf("192.0.2.1"), 7}};
  const Result<Connection, ConnectError> failed = Connect(candidates);
  EXPECT_THAT(failed, FailsWith(ErrorCode::kNoListener, "192.0.2.1:7: 192.0.2.1 answered"));
  EXPECT_THAT(failed, FailsWith(ErrorCode::kNoListener, "no route to 198.51.100.1"));

  candidates.push_back({AddressOf("2001:db8::1"), number});
  auto call = std::async(std::launch::async, [&] { return Connect(candidates); });
  const Connection server = Must(Must(listener.AwaitRequest(kTimeout)).Accept());
  EXPECT_EQ(Must(call.get()).peer(), candidates.back());
  EXPECT_EQ(ToString(server.peer().address), "2001:db8::1");
}

TEST_P(ConsumerTest, AnyStepMayFail) {
  const std::size_t descriptors = OpenDescriptors();
  const auto all_gone = [&] { return OpenDescriptors() <= descriptors; };
  EXPECT_GT(FailEachStep(DefaultEnvironment(), DefaultEnvironment(), "192.0.2.1", all_gone), 35);
  ExpectNothingLeft(descriptors);
}

TEST_P(ConsumerTest, BothEndsMayLeaveAtOnce) {
  const std::size_t descriptors = OpenDescriptors();
  RaceEndings(DefaultEnvironment(), DefaultEnvironment(), "192.0.2.1", 16);
  ExpectNothingLeft(descriptors);
}

TEST_P(ConsumerTest, ReachesLocalhostSpeaksFirstAndProbes) {
  const Buffer inbox(8);
  const auto receive = [&](Connection& end) { return end.PostReceive(inbox); };
  Listener listener = Must(Listener::Open("localhost:7471"));
  Meeting meeting = Meet(StartConnect("localhost:7471", {.prepare = receive}), listener);
  Connection client = Must(std::move(meeting.client));
  Connection server = Must(std::move(meeting.server));
  auto heard = std::async([&] { return Must(PollFor(client)).byte_len; });
  Must(server.PostSend(inbox.first(5)));
  Must(PollFor(server));
  EXPECT_EQ(heard.get(), 5);
  Must(client.Probe(kTimeout));
  Must(server.Probe(kTimeout));
  EXPECT_THAT(server.AwaitCompletion(0s), FailsWith(ErrorCode::kTimedOut, ""));
  EXPECT_EQ(Carry(client, server), "hello");
  EXPECT_EQ(Carry(client, server, ""), "") << "siw refuses a receive with no entries";
}

// One open siw device takes only about 70 QPs.
TEST_P(ConsumerTest, HoldsMoreConnectionsThanOneOpenDeviceMight) {
  Listener listener = Must(Listener::Open("192.0.2.1:0"));
  std::vector<Connection> ends;
  while (ends.size() < 100) {
    Meeting meeting =
        Meet(StartConnect(listener.endpoints(), {.queue_depth = 1}), listener, {.queue_depth = 1});
    ends.push_back(Must(std::move(meeting.client)));
    ends.push_back(Must(std::move(meeting.server)));
  }
  EXPECT_EQ(Carry(ends[98], ends[99]), "hello");
}

TEST_P(ConsumerTest, DatagramsGoThereAndBackWhereThePortHasThem) {
  if (OnIwarp()) {
    EXPECT_THAT(DatagramSocket::Open("192.0.2.1:0"), FailsWith(ErrorCode::kUnsupported, port()));
    return;
  }
  for (const char* local : {"192.0.2.1:0", "[2001:db8::1]:0"}) {
    DatagramSocket a = Must(DatagramSocket::Open(local));
    DatagramSocket b = Must(DatagramSocket::Open(local));
    auto answering = std::async([&] {
      const Datagram datagram = Must(b.AwaitDatagram(kTimeout));
      Must(b.Send(datagram.data, Must(b.SenderOf(datagram))));
    });
    Must(a.Send(ToBytes("hello"), Must(a.Find(b.endpoint().ToString(), kTimeout))));
    EXPECT_EQ(TextOf(Must(a.AwaitDatagram(kTimeout)).data), "hello");
    answering.get();
    EXPECT_THAT(a.Find(Endpoint{b.endpoint().address, 7}.ToString(), kTimeout),
                FailsWith(ErrorCode::kNoListener, "port 7"));
  }
  DatagramSocket member = Must(DatagramSocket::Open("192.0.2.1:0"));
  Must(member.Join("239.1.2.3", kTimeout));
  Must(member.Leave("239.1.2.3"));
  EXPECT_THAT(Must(DatagramSocket::Open("[2001:db8::1]:0")).Join("ff0e::1", kTimeout),
              FailsWith(ErrorCode::kUnsupported, "IPv6 group"));
}

INSTANTIATE_TEST_SUITE_P(, ConsumerTest, testing::Values("rxe", "siw"),
                         [](const auto& row) { return row.param; });

}  // namespace
}  // namespace portcap::lab
