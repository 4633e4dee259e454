// Messages, transfers, events and ends, in real time.

#include <filesystem>
#include <future>

#include "fixture.h"
#include "portcap/base/blocking_io.h"
#include "portcap/fabric/verbs/calls.h"
#include "portcap/tests/consumer/imitated_dmabuf.h"

namespace portcap::messaging {
namespace {

using enum SessionEvent::Kind;

// By way of the descriptor.
SessionEvent NextEvent(Messenger& messenger) {
  while (IsReadable(Must(messenger.fd()), kLongWait)) {
    if (std::optional<SessionEvent> event = Must(messenger.PollEvent())) return *std::move(event);
  }
  throw std::runtime_error("the messenger's descriptor did not become readable");
}

TEST_F(SessionTest, RefusesAMessageThatThePeerWouldNotTake) {
  const Ends ends = Open({.max_message_size = 10});
  EXPECT_THAT(ends.client.Send("eleven long"),
              FailsWith(ErrorCode::kInvalidArgument, "at most 10"));
  Must(ends.client.Send("ten, just."));
  EXPECT_EQ(NextText(ends.server), "ten, just.");
}

TEST_F(SessionTest, LargeMessagesWaitForTheirReceiverToo) {
  const Ends ends = Open();
  const Bytes message(6 << 20);
  Must(ends.client.Send(message, 1s));
  Must(ends.client.Send(message, 1s));
  EXPECT_THAT(ends.client.Send(message, 50ms), FailsWith(ErrorCode::kTimedOut, "no room"));
  Must(ends.server.Receive(kLongWait));
  Must(ends.client.Send(message, kLongWait));
  EXPECT_EQ(ends.client.status().messages_sent, 3U);
  ends.client.Abort();
}

TEST_F(SessionTest, AMessageBeyondTheWindowGoesAloneAndOutlivesItsSession) {
  const Bytes sent(20 << 20, std::byte{7});
  Message kept;
  {
    const Ends ends = Open();
    Must(ends.client.Send(sent));
    kept = Must(ends.server.Receive(kLongWait)).value();
  }
  EXPECT_EQ(std::memcmp(kept.bytes().data(), sent.data(), sent.size()), 0);
}

TEST_F(SessionTest, AWaitCanBeCancelled) {
  const Ends ends = Open();
  const std::stop_source stop;
  auto receiving = std::async([&] { return ends.server.Receive({kForever, stop.get_token()}); });
  stop.request_stop();
  EXPECT_THAT(receiving.get(), FailsWith(ErrorCode::kCancelled, "cancelled"));
  Must(ends.client.Send("still here"));
  EXPECT_EQ(NextText(ends.server), "still here");
}

TEST_F(SessionTest, RefusedTransfersLeaveTheSessionAndItsRailsAlone) {
  const Ends ends = Open();
  const Buffer memory(16, Access::kAtomic);
  const Buffer local(8);
  const Region readable = Must(ends.server.Expose(memory, Access::kRead));
  const Region atomic = Must(ends.server.Expose(memory, Access::kAtomic));
  const auto transfer = [&](const Operation& operation) {
    return ends.client.Transfer({operation}, ToBytes("done"));
  };
  using enum ErrorCode;
  EXPECT_THAT(transfer(Operation::Write(local, readable)),
              FailsWith(kTransferFailed, "allow writes"));
  EXPECT_THAT(transfer(Operation::FetchAdd(local, readable, 0, 1)),
              FailsWith(kTransferFailed, "allow atomics"));
  EXPECT_THAT(transfer(Operation::FetchAdd(local, atomic, 4, 1)),
              FailsWith(kTransferFailed, "aligned"));
  EXPECT_THAT(transfer(Operation::FetchAdd(local.first(4), atomic, 0, 1)),
              FailsWith(kInvalidArgument, "4 bytes"));
  EXPECT_THAT(transfer(Operation::Read(local, readable, 9)),
              FailsWith(kInvalidArgument, "not within"));
  EXPECT_THAT(transfer(Operation::Read(local, {readable.id, 99}, 9)),
              FailsWith(kTransferFailed, "within"));
  EXPECT_THAT(transfer(Operation::FetchAdd(local, {atomic.id, 99}, 16, 1)),
              FailsWith(kTransferFailed, "within"));
  EXPECT_THAT(transfer(Operation::Read(local.first(9), readable)),
              FailsWith(kInvalidArgument, "buffer of 8"));
  EXPECT_THAT(ends.server.Expose(local, Access::kWrite),
              FailsWith(kInvalidArgument, "does not allow"));

  Must(ends.client.Send("no notice came before this"));
  EXPECT_EQ(NextText(ends.server), "no notice came before this");
  for (const RailStatus& rail : ends.client.status().rails) EXPECT_EQ(rail.failures, 0U);
}

TEST_F(SessionTest, ARegionMeansNothingInAnotherSession) {
  Ends ends = Open();
  const Session other = Must(ends.connecting.Connect(kServerAddress));
  const Session other_server = Must(ends.listening.Accept(kLongWait));
  const Buffer secret(8, Access::kRead);
  const Buffer harmless(8, Access::kRead);
  const Buffer sink(8);
  const Region region = Must(ends.server.Expose(secret, Access::kRead));
  Must(other_server.Expose(harmless, Access::kRead));
  EXPECT_THAT(other.Transfer({Operation::Read(sink, region)}),
              FailsWith(ErrorCode::kTransferFailed, "no such region"));
}

TEST_F(SessionTest, ABufferThatOwnsItsMemoryMayGoBeforeItsCompletion) {
  Ends ends = Open();
  const Buffer target(1 << 20, Access::kWrite);
  const Region region = Must(ends.server.Expose(target, Access::kWrite));
  Apply({Change::Kind::kSilenceHost, "a"});
  {
    const Buffer source(1 << 20, Access::kRead);
    std::ranges::fill(source.bytes(), std::byte{'x'});
    Must(ends.client.StartTransfer(1, {Operation::Write(source, region)}));
    Must(ends.client.StartSend(2, source));
  }
  Apply({Change::Kind::kResumeHost, "a"});
  for (int i = 0; i < 2; ++i) Must(NextEvent(ends.connecting).result);
  EXPECT_EQ(NextText(ends.server), std::string(1 << 20, 'x'));
  EXPECT_EQ(TextOf(target.bytes()), std::string(1 << 20, 'x'));
}

TEST_F(SessionTest, OtherBuffersThatGoTooEarlyCostOnlyTheirTransfers) {
  Ends ends = Open();
  Bytes own(8);
  std::optional<Buffer> memory(std::in_place, 8, Access::kAtomic);
  std::optional<Buffer> local = Buffer::Borrow(own);
  const Region region = Must(ends.server.Expose(*memory, Access::kAtomic));
  Apply({Change::Kind::kSilenceHost, "a"});
  Must(ends.client.StartTransfer(1, {Operation::Write(*local, region)}));
  local.reset();
  Apply({Change::Kind::kResumeHost, "a"});
  EXPECT_THAT(NextEvent(ends.connecting).result,
              FailsWith(ErrorCode::kInvalidArgument, "destroyed"));

  local.emplace(8);
  memory.reset();
  for (const Operation& operation :
       {Operation::Write(*local, region), Operation::FetchAdd(*local, region, 0, 1)}) {
    EXPECT_THAT(ends.client.Transfer({operation}),
                FailsWith(ErrorCode::kTransferFailed, "no such region"));
  }
}

// Linux's usual limit.
class LimitedMemoryTest : public SessionTest, public testing::WithParamInterface<std::string> {
 protected:
  LimitedMemoryTest() : SessionTest(Limited()) {}

  static fabric::Description Limited() {
    fabric::Description description = fabric::BuiltinFabric();
    for (fabric::HostDescription& host : description.hosts) {
      if (GetParam().find(host.host.name.value()) != std::string::npos) host.memory_lock = 8 << 20;
    }
    return description;
  }
};

TEST_P(LimitedMemoryTest, WhatCannotBeLockedIsCopied) {
  Ends ends = Open();
  const Buffer source(12 << 20);
  const Buffer target(source.size(), Access::kReadWrite);
  const Buffer sink(source.size());
  for (std::size_t i = 0; i < source.size(); i += 1009)
    source.bytes()[i] = static_cast<std::byte>(i);
  const auto is_source = [&](ByteView bytes) {
    return bytes.size() == source.size() &&
           std::memcmp(bytes.data(), source.bytes().data(), bytes.size()) == 0;
  };
  Must(ends.client.Send(source.bytes()));
  EXPECT_TRUE(is_source(Must(ends.server.Receive(kLongWait)).value().bytes()));
  Must(ends.connecting.Connect(kServerAddress));  // There is still room for a rail.

  const Region region = Must(ends.server.Expose(target, Access::kReadWrite));
  Must(ends.client.Transfer({Operation::Write(source, region)}));
  Must(ends.client.Transfer({Operation::Read(sink, region)}));
  EXPECT_TRUE(is_source(target.bytes()) && is_source(sink.bytes()));
  std::uint64_t copied = 0;
  for (const RailStatus& rail : ends.client.status().rails) copied += rail.bytes_copied;
  EXPECT_GT(copied, 0U);

  const Region readable = Must(ends.server.Expose(target, Access::kRead));
  EXPECT_THAT(ends.client.Transfer({Operation::Write(source, readable)}),
              FailsWith(ErrorCode::kTransferFailed, "allow writes"));
  EXPECT_THAT(ends.client.Transfer({Operation::Read(sink, {readable.id, UINT64_MAX}, 1)}),
              FailsWith(ErrorCode::kTransferFailed, "within"));
}

// Leaves 7 MiB registered at each end, and then opens sessions that need over 2 MiB at each.
void OpenSessionsAfterReads(const Environment& listens, const Environment& connects) {
  Messenger listening = Must(Messenger::Listen(":7000", {}, listens));
  Messenger connecting = Must(Messenger::Create({.max_rails = 1}, connects));
  const Session client = Must(connecting.Connect(kServerAddress));
  const Session server = Must(listening.Accept(kLongWait));
  const Buffer memory(256 << 10, Access::kRead);
  std::vector<Buffer> sinks;
  while (sinks.size() < 28) sinks.emplace_back(memory.size());
  const auto read = [&](const Session& reader, const Session& owner) {
    const Region region = Must(owner.Expose(memory, Access::kRead));
    for (const Buffer& sink : sinks) Must(reader.Transfer({Operation::Read(sink, region)}));
    owner.Revoke(region);
  };
  read(client, server);
  read(server, client);

  std::vector<Session> more;
  while (more.size() < 40) more.push_back(Must(connecting.Connect(kServerAddress)));
  memory.bytes().back() = std::byte{1};
  read(client, server);
  for (const Buffer& sink : sinks) EXPECT_EQ(sink.bytes().back(), std::byte{1});
}

TEST_P(LimitedMemoryTest, FinishedTransfersLeaveRoomForRails) {
  OpenSessionsAfterReads(On("a"), On("b"));
}

// A card's queues are locked memory too, so there it is the QP that fails first.
Environment WithLockedQueues(Environment environment) {
  static QueryInterfaceFunction* const kInner = environment.provider.query_interface;
  environment.provider.query_interface = [](void* self, const InterfaceGuid* guid,
                                            const PortName* port) -> const void* {
    const void* inner = kInner(self, guid, port);
    if (inner == nullptr || *guid != BaseVerbs::kGuid) return inner;
    static const BaseVerbs kVerbs = [inner] {
      BaseVerbs verbs = *static_cast<const BaseVerbs*>(inner);
      verbs.create_qp = [](ibv_pd* pd, ibv_qp_init_attr* attributes) -> ibv_qp* {
        Bytes queues(128 << 10);
        ibv_mr* locked = fabric::verbs::RegMr(pd, queues.data(), queues.size(), 0);
        if (locked == nullptr) return nullptr;
        fabric::verbs::DeregMr(locked);
        return fabric::verbs::CreateQp(pd, attributes);
      };
      return verbs;
    }();
    return &kVerbs;
  };
  return environment;
}

TEST_P(LimitedMemoryTest, FinishedTransfersLeaveRoomForLockedQueues) {
  OpenSessionsAfterReads(WithLockedQueues(On("a")), WithLockedQueues(On("b")));
}

TEST_P(LimitedMemoryTest, ACopyFromABufferThatHasGoneCostsOnlyItsTransfer) {
  Ends ends = Open();
  const Buffer target(12 << 20, Access::kWrite);
  const Region region = Must(ends.server.Expose(target, Access::kWrite));
  Bytes own(8);
  std::optional<Buffer> source = Buffer::Borrow(own);
  Apply({Change::Kind::kSilenceHost, "a"});
  Must(ends.client.StartTransfer(1, {Operation::Write(*source, region)}));
  source.reset();
  Apply({Change::Kind::kResumeHost, "a"});
  EXPECT_THAT(NextEvent(ends.connecting).result,
              FailsWith(ErrorCode::kInvalidArgument, "destroyed"));
  Must(ends.client.Send("still here"));
  EXPECT_EQ(NextText(ends.server), "still here");
}

TEST_P(LimitedMemoryTest, AMessageInADmabufIsReadWhileOthersAreCopied) {
  Environment sender = On("b");
  ImitatedDmabuf::AddTo(sender);
  auto& exported = ImitatedDmabuf::memory;
  exported.front() = 'x';
  Messenger listening = Must(Messenger::Listen(":7000", {}, On("a")));
  Messenger connecting = Must(Messenger::Create({}, sender));
  const Session client = Must(connecting.Connect(kServerAddress));
  const Session server = Must(listening.Accept(kLongWait));
  Must(client.Send(Bytes(12 << 20)));
  Must(server.Receive(kLongWait));

  const Buffer message =
      Buffer::BorrowDmabuf(ImitatedDmabuf::kFd, 0, exported.size(), Access::kRead);
  Must(client.StartSend(1, message));
  EXPECT_EQ(NextText(server), std::string_view(exported.data(), exported.size()));
}

INSTANTIATE_TEST_SUITE_P(OnHosts, LimitedMemoryTest, testing::Values("a", "b", "ab"));

TEST_F(SessionTest, AnEventLoopSeesAWholeSession) {
  Messenger listening = Must(Messenger::Listen(":7000", {}, On("a")));
  Messenger looping = Must(Messenger::Create({}, On("b")));
  Apply({Change::Kind::kSilenceHost, "a"});
  const Session client = looping.StartConnect("203.0.113.1:7000");
  EXPECT_THAT(client.Send("early", 0s), FailsWith(ErrorCode::kUnavailable, "no room"));
  Apply({Change::Kind::kResumeHost, "a"});
  EXPECT_EQ(NextEvent(looping).kind, kOpened);
  EXPECT_EQ(NextEvent(looping).kind, kWritable);

  const Buffer large(1 << 20, Access::kRead);
  const Buffer closed(1);
  EXPECT_THAT(client.StartSend(1, closed),
              FailsWith(ErrorCode::kInvalidArgument, "does not allow"));
  Must(client.StartSend(2, large));
  client.Shutdown();
  const SessionEvent completed = NextEvent(looping);
  EXPECT_EQ(std::pair(completed.kind, completed.tag), std::pair(kCompleted, std::uint64_t{2}));

  // The server holds no session of its own, and answers after the client has closed.
  EXPECT_EQ(NextEvent(listening).kind, kOpened);
  const std::size_t size = NextEvent(listening).message.bytes().size();
  {
    const SessionEvent closing = NextEvent(listening);
    EXPECT_EQ(closing.kind, kPeerClosed);
    Must(closing.session.Send(std::to_string(size)));
    closing.session.Shutdown();
  }
  EXPECT_EQ(NextEvent(looping).message.text(), "1048576");
  EXPECT_EQ(NextEvent(looping).kind, kPeerClosed);
  for (const SessionEvent& end : {NextEvent(looping), NextEvent(listening)}) {
    EXPECT_EQ(end.kind, kEnded);
    Must(end.result);
  }
}

TEST_F(SessionTest, ALoopIsWokenForWhatWasTakenWhileItWasElsewhere) {
  Ends ends = Open();
  const int fd = Must(ends.connecting.fd());
  for (const bool by_a_call : {false, true}) {
    EXPECT_FALSE(Must(ends.connecting.PollEvent()));
    Must(ends.server.Send("for the loop"));
    ASSERT_TRUE(Eventually(Deadline(kLongWait), [&] {
      const SessionStatus status = ends.server.status();
      return (!by_a_call || ends.client.Transfer({})) &&
             status.messages_arrived == status.messages_sent;
    }));
    EXPECT_TRUE(IsReadable(fd, 0s));
    EXPECT_EQ(NextEvent(ends.connecting).message.text(), "for the loop");
  }
}

TEST_F(SessionTest, TheDescriptorStaysReadableUntilAPollGivesNothing) {
  Ends ends = Open();
  for (int i = 0; i < 50; ++i) {
    EXPECT_FALSE(Must(ends.connecting.PollEvent()));
    Must(ends.server.Send("one of many"));
    EXPECT_EQ(NextEvent(ends.connecting).kind, kMessage);
    ASSERT_TRUE(IsReadable(Must(ends.connecting.fd()), 0s));
  }
}

TEST_F(SessionTest, CompletionsThatAreNotTakenAreLimited) {
  Ends ends = Open();
  for (std::uint64_t tag = 0; tag < 1024; ++tag) Must(ends.client.StartTransfer(tag, {}));
  EXPECT_THAT(ends.client.StartTransfer(0, {}), FailsWith(ErrorCode::kUnavailable, "1024"));
  for (std::uint64_t tag = 0; tag < 1024; ++tag)
    ASSERT_EQ(Must(ends.connecting.AwaitEvent()).tag, tag);
  EXPECT_EQ(Must(ends.connecting.AwaitEvent(0s)).kind, kWritable);
}

TEST_F(SessionTest, SessionsCostNoDescriptors) {
  Ends ends = Open();
  ASSERT_TRUE(ComesToHaveRails(ends.server, 3));
  const auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const std::ptrdiff_t before = descriptors();
  std::vector<Session> more;
  for (int i = 0; i < 20; ++i) {
    more.push_back(Must(ends.connecting.Connect(kServerAddress)));
    more.push_back(Must(ends.listening.Accept(kLongWait)));
  }
  for (const Session& session : more) ASSERT_TRUE(ComesToHaveRails(session, 3));
  EXPECT_TRUE(Eventually(Deadline(kLongWait), [&] { return descriptors() <= before; }))
      << descriptors() - before;
}

TEST_F(SessionTest, CloseWaitsUntilThePeersProgramHasHadEverythingAndLeavesItFreeToAnswer) {
  const Ends ends = Open();
  Must(ends.client.Send("last"));
  EXPECT_THAT(ends.client.Close(50ms), FailsWith(ErrorCode::kTimedOut, "under way"));
  EXPECT_THAT(ends.client.Send("more"), FailsWith(ErrorCode::kDisconnected, "closed"));
  EXPECT_EQ(NextText(ends.server), "last");
  EXPECT_FALSE(Must(ends.server.Receive(kLongWait)));
  Must(ends.client.Close(kLongWait));

  // More than the window holds.
  auto answers = std::async([&] {
    for (int i = 0; i < 20; ++i) Must(ends.server.Send(std::string(60'000, '.')));
    Must(ends.server.Close(kLongWait));
  });
  int count = 0;
  while (Must(ends.client.Receive(kLongWait))) ++count;
  EXPECT_EQ(count, 20);
  answers.get();
}

TEST_F(SessionTest, CloseDoesNotWaitForEverForAPeerThatWaitsForIt) {
  const Ends ends = Open();
  Must(ends.server.Send(Bytes(1 << 20)));
  EXPECT_THAT(ends.client.Close(50ms), FailsWith(ErrorCode::kTimedOut, "under way"));
  auto blocked = std::async([&] { return ends.server.Send(Bytes(16 << 20)); });
  EXPECT_THAT(ends.client.Close(), FailsWith(ErrorCode::kUnconfirmed, "its own messages"));
  Must(ends.client.Receive(kLongWait));
  Must(blocked.get());
}

TEST_F(SessionTest, APeerThatLeavesDeliversButDoesNotLookClosed) {
  Messenger listening = Must(Messenger::Listen(":7000", {}, On("a")));
  {
    const Session client = Must(Must(Messenger::Create({}, On("b"))).Connect(kServerAddress));
    for (int i = 0; i < 100; ++i) Must(client.Send(std::string(2000, '.')));
  }
  const Session server = Must(listening.Accept(0s));
  for (int i = 0; i < 100; ++i) ASSERT_EQ(NextText(server).size(), 2000U);
  EXPECT_THAT(server.Receive(kLongWait), FailsWith(ErrorCode::kDisconnected, "without a Close"));
}

TEST_F(SessionTest, AnAbortIsToldToThePeer) {
  const Ends ends = Open();
  ends.server.Abort();
  EXPECT_THAT(ends.client.Receive(kLongWait), FailsWith(ErrorCode::kDisconnected, "called Abort"));
  EXPECT_THAT(ends.server.Send("x"), FailsWith(ErrorCode::kDisconnected, "aborted"));
}

TEST_F(SessionTest, ALossThatNoCallCanReportIsReportedAllTheSame) {
  std::vector<Error> losses;
  Environment environment = On("b");
  environment.report_loss = [&](const Error& loss) { losses.push_back(loss); };
  const Messenger listening = Must(Messenger::Listen(":7000", {.rail_timeout = 100ms}, On("a")));
  {
    const Session client =
        Must(Must(Messenger::Create({.rail_timeout = 100ms, .close_timeout = 20ms}, environment))
                 .Connect(kServerAddress));
    Apply({Change::Kind::kSilenceHost, "a"});
    Must(client.Send("lost"));
  }
  ASSERT_EQ(losses.size(), 1U);
  EXPECT_THAT(losses[0].cause, testing::HasSubstr("message 1 may not have arrived"));
}

TEST_F(SessionTest, ASessionOutlivesItsMessengerWhichTakesNoMore) {
  Ends ends = Open();
  {
    const Messenger gone = std::move(ends.listening);
  }
  EXPECT_THAT(ends.connecting.Connect(kServerAddress),
              FailsWith(ErrorCode::kRejected, "no more sessions"));
  Apply({Change::Kind::kRemoveDevice, "a", "mixed0"});
  Apply({Change::Kind::kRemoveDevice, "a", "iwarp0"});
  Must(ends.client.Send("after the outage"));
  Apply({Change::Kind::kRestoreDevice, "a", "mixed0"});
  EXPECT_EQ(NextText(ends.server), "after the outage");
}

TEST_F(SessionTest, SaysWhatIsWrongWithACall) {
  EXPECT_THAT(Messenger::Create({.max_rails = 65}, On("a")),
              FailsWith(ErrorCode::kInvalidArgument, "max_rails"));
  EXPECT_THAT(Messenger::Listen("7000", {}, On("a")),
              FailsWith(ErrorCode::kInvalidArgument, "7000"));
  Messenger messenger = Must(Messenger::Create({}, On("b")));
  EXPECT_THAT(messenger.Accept(), FailsWith(ErrorCode::kInvalidArgument, "does not listen"));
  EXPECT_THAT(messenger.Connect(kServerAddress), FailsWith(ErrorCode::kNoListener, "7000"));
  Ends ends = Open({.max_sessions = 1});
  EXPECT_THAT(messenger.Connect(kServerAddress),
              FailsWith(ErrorCode::kRejected, "as many sessions"));
}

}  // namespace
}  // namespace portcap::messaging
