// What holds on each of the three fabrics.

#include <future>
#include <set>

#include "portcap/base/blocking_io.h"
#include "portcap/base/file.h"
#include "portcap/base/test_setting.h"
#include "portcap/base/text.h"
#include "portcap/provider/domain.h"
#include "portcap/tests/consumer/fixture.h"

namespace portcap {
namespace {

using namespace std::chrono_literals;
using enum ErrorCode;

// The tags that fail, up to the error that is no request's.
std::multiset<std::uint64_t> Drain(Connection& connection, ErrorCode code) {
  std::multiset<std::uint64_t> tags;
  while (true) {
    const Result<ibv_wc, TransferError> outcome = PollFor(connection);
    EXPECT_THAT(outcome, FailsWith(code, ""));
    if (outcome || !outcome.error().completion) return tags;
    tags.insert(outcome.error().completion->wr_id);
  }
}

TEST_P(EachFabricTest, ReadsAndWritesWhatThePeerExposes) {
  auto [client, server] = Join();
  const Buffer theirs(8, Access::kReadWrite);
  const Buffer ours(8);
  std::ranges::copy(ToBytes("abcd"), ours.bytes().begin());
  Must(client.PostWrite(ours.first(4), Must(server.Expose(theirs.slice(2, 4))), 1));
  Must(client.PostRead(ours.slice(4, 3), Must(server.Expose(theirs.slice(3, 3))), 2));
  EXPECT_EQ(Must(PollFor(client)).wr_id, 1);
  EXPECT_EQ(Must(PollFor(client)).wr_id, 2);
  EXPECT_EQ(TextOf(ours.bytes()), "abcdbcd");
}

TEST_P(EachFabricTest, RefusesARequestThatCannotWorkAndGoesOn) {
  auto [client, server] = Join({.read_depths = {0, 0}, .queue_depth = 1});
  const Buffer buffer(8);
  const Buffer fixed = Buffer::BorrowReadOnly(buffer.bytes());
  EXPECT_THAT(client.PostSend(buffer.slice(4, 5)), FailsWith(kInvalidArgument, "not within"));
  EXPECT_THAT(client.PostReceive(fixed), FailsWith(kInvalidArgument, "read-only"));
  EXPECT_THAT(client.Expose(buffer), FailsWith(kInvalidArgument, "allows the peer nothing"));
  EXPECT_THAT(client.PostRead(buffer, {}), FailsWith(kUnsupported, "no RDMA READ"));
  EXPECT_THAT(server.Reconnect(), FailsWith(kInvalidArgument, "this side accepted"));
  EXPECT_EQ(Carry(client, server), "hello");
  Must(client.PostReceive(buffer));
  EXPECT_THAT(client.PostReceive(buffer), FailsWith(kUnavailable, "full"));
}

TEST_P(EachFabricTest, ALocalLossFailsEachRequestOnceAndAtOnce) {
  const std::pair<fabric::Change, ErrorCode> losses[] = {
      {{Kind::kPortDown, "a", GetParam().port}, kPortDown},
      {{Kind::kRemoveDevice, "a", GetParam().device()}, kDeviceRemoved}};
  for (const auto& [change, code] : losses) {
    const Buffer buffer(8);
    auto [client, server] = Join({.retries = {.ack_timeout = 1h}});
    Must(client.PostReceive(buffer, 1));
    Must(client.PostReceive(buffer, 2));
    Apply({Kind::kSilenceHost, "b"});
    Must(client.PostRead(buffer, {}, 3));
    EXPECT_FALSE(Must(client.PollCompletion()));
    Apply(change);
    EXPECT_THAT(Drain(client, code), testing::ElementsAre(1, 2, 3));
    EXPECT_THAT(client.PostSend(buffer), FailsWith(code, ""));
    Apply({Kind::kResumeHost, "b"});
    if (code == kPortDown) Apply({Kind::kPortUp, "a", GetParam().port});
  }
}

TEST_P(EachFabricTest, AProbeIsUnseenAndFindsADeadPeer) {
  auto [client, server] = Join({.retries = {.count = 1, .ack_timeout = 500ms}});
  const Buffer inbox(8);
  Must(server.PostReceive(inbox));
  Must(client.PostSend(inbox.first(1), 7));
  Must(client.Probe(kLongWait));
  EXPECT_EQ(Must(client.AwaitCompletion(0s)).wr_id, 7) << "kept for the caller";
  Must(server.AwaitCompletion(kLongWait));
  Must(server.Probe(kLongWait));
  EXPECT_THAT(client.AwaitCompletion(0s), FailsWith(kTimedOut, "no completion"));
  EXPECT_THAT(server.AwaitCompletion(0s), FailsWith(kTimedOut, "no completion"));

  Apply({Kind::kSilenceHost, "b"});
  if (OnIwarp()) {
    EXPECT_THAT(client.Probe(50ms), FailsWith(kTimedOut, "probe"));
  } else {
    EXPECT_THAT(client.Probe(kLongWait), FailsWith(kUnreachable, "a probe of"));
  }
}

TEST_P(EachFabricTest, TheServerMaySpeakFirst) {
  const Buffer inbox(8);
  const Buffer greeting = Buffer::BorrowReadOnly(std::as_bytes(std::span("welcome")));
  auto [client, server] =
      Join({.prepare = [&](Connection& end) { return end.PostReceive(inbox); }},
           {.prepare = [&](Connection& end) { return end.PostSend(greeting); }});
  auto heard = std::async([&, &end = client] { return Must(end.AwaitCompletion(kLongWait)); });
  EXPECT_EQ(Must(PollFor(server)).opcode, IBV_WC_SEND);
  EXPECT_EQ(heard.get().opcode, IBV_WC_RECV);
  EXPECT_EQ(TextOf(inbox.bytes()), "welcome");
}

TEST_P(EachFabricTest, OnlyOnIwarpDoesTheServerWaitForAFirstFrame) {
  const Buffer inbox(8);
  auto [client, server] = Join({}, {.first_request_delay = kForever});
  Must(client.PostReceive(inbox));
  Must(server.PostSend({}));
  if (OnIwarp()) {
    EXPECT_THAT(server.AwaitCompletion(50ms), FailsWith(kTimedOut, ""));
  } else {
    Must(server.AwaitCompletion(kLongWait));
  }
  EXPECT_EQ(Must(client.AwaitCompletion(kLongWait)).opcode, IBV_WC_RECV);
}

TEST_P(EachFabricTest, EveryWaitCanBeCancelled) {
  auto [client, server] = Join({.retries = {.ack_timeout = 1h}});
  Apply({Kind::kSilenceHost, "b"});
  const auto cancelled = [](auto call) {
    std::stop_source source;
    auto waiting = std::async(call, Wait(kForever, source.get_token()));
    EXPECT_EQ(waiting.wait_for(20ms), std::future_status::timeout);
    source.request_stop();
    EXPECT_THAT(waiting.get(), FailsWith(kCancelled, "cancelled"));
  };
  Connection& end = client;
  const Environment& a = On("a");
  cancelled([&](const Wait& wait) { return end.AwaitCompletion(wait); });
  cancelled([&](const Wait& wait) { return end.Probe(wait); });
  cancelled([&](const Wait& wait) { return end.AwaitDisconnect(wait); });
  cancelled([&](const Wait& wait) { return listener.AwaitRequest(wait); });
  cancelled([&](const Wait& wait) { return Connect(Peer(), {.stop = wait.stop}, a); });
  cancelled([&](const Wait& wait) { return end.Reconnect(wait); });
}

TEST_P(EachFabricTest, AnIdleDescriptorIsQuietAndStaysTheSame) {
  PendingConnection pending = StartConnect(Peer(), {}, On("a"));
  const int fd = Must(pending.fd());
  auto [client, server] = Both(Meet(std::move(pending), listener));
  EXPECT_EQ(Must(client.fd()), fd);
  EXPECT_EQ(Carry(client, server), "hello");
  Apply({Kind::kPortDown, "a", OnIwarp() ? Ib().port : Iwarp().port});
  Must(On("a").host->Current());
  EXPECT_FALSE(Must(client.PollCompletion())) << "another port is no concern of its";
  EXPECT_FALSE(IsReadable(fd));
}

TEST_P(EachFabricTest, TakesTheCallersOwnVerbsObjects) {
  const PortTable table = Must(On("a").host->Current())->table;
  const auto domain = Must(Domain::Open(On("a").provider, *FindPort(table, GetParam().port)));
  const Owned<ibv_cq> cq = Must(domain->CreateCq(16, nullptr));
  ibv_srq_init_attr size{.attr = {.max_wr = 4, .max_sge = 1}};
  const Owned<ibv_srq> srq(domain->verbs().create_srq(domain->pd(), &size),
                           domain->verbs().destroy_srq);
  const Owned<ibv_qp> qp = Must(domain->CreateQp(
      {.send_cq = cq.get(), .recv_cq = cq.get(), .cap = {4, 4, 1, 1}, .qp_type = IBV_QPT_RC}));
  const auto with = [](const OwnVerbs& own) {
    return ConnectionOptions{.own_verbs = [own](const Port&) { return own; }};
  };
  for (const OwnVerbs& own : {OwnVerbs{domain->pd()}, OwnVerbs{domain->pd(), cq.get(), srq.get()},
                              OwnVerbs{.qp = qp.get()}}) {
    auto [client, server] = Join(with(own));
    EXPECT_EQ(client.qp()->pd, domain->pd());
    EXPECT_EQ(client.qp()->srq, own.srq);
    EXPECT_EQ(client.qp() == qp.get(), own.qp != nullptr);
    EXPECT_EQ(client.qp()->send_cq == cq.get(), own.cq != nullptr || own.qp != nullptr);
    const Buffer buffer(8);
    Must(server.PostReceive(buffer));
    Must(client.PostSend(buffer.first(3)));
    EXPECT_EQ(Must(server.AwaitCompletion(kLongWait)).byte_len, 3);
  }
  const Way& other = OnIwarp() ? Ib() : Iwarp();
  EXPECT_THAT(Call(other.peer + ":7471", with({domain->pd()})).client,
              FailsWith(kInvalidArgument, "the PD given is of " + GetParam().device() +
                                              ", but the path is over " + other.port));
  EXPECT_THAT(Call(Peer(), with({.cq = cq.get()})).client,
              FailsWith(kInvalidArgument, "without a PD"));
}

TEST_P(EachFabricTest, OrdinaryVerbsWorkOnItsPd) {
  const Buffer inbox(8);
  auto [client, server] =
      Join({}, {.prepare = [&](Connection& end) { return end.PostReceive(inbox); }});
  std::string text = "my own";
  ibv_mr* region = ibv_reg_mr(client.qp()->pd, text.data(), text.size(), 0);
  ASSERT_NE(region, nullptr);
  ibv_sge entry{reinterpret_cast<std::uintptr_t>(text.data()), 6, region->lkey};
  ibv_send_wr send{.wr_id = 7,
                   .sg_list = &entry,
                   .num_sge = 1,
                   .opcode = IBV_WR_SEND,
                   .send_flags = IBV_SEND_SIGNALED};
  ibv_send_wr* refused = nullptr;
  ASSERT_EQ(ibv_post_send(client.qp(), &send, &refused), 0);
  Must(client.Flush(kLongWait));
  EXPECT_EQ(TextOf(inbox.bytes()), text);
  EXPECT_EQ(Must(client.AwaitCompletion(kLongWait)).wr_id, 7);
  EXPECT_EQ(ibv_dereg_mr(region), 0);

  EXPECT_THAT([cq = client.qp()->send_cq] { ibv_resize_cq(cq, 1000); },
              testing::ThrowsMessage<std::logic_error>(testing::HasSubstr("software device")));
}

TEST_P(EachFabricTest, AnyStepMayFail) {
  const auto descriptors = [] { return Must(ListDirectory("/proc/self/fd")).size(); };
  Must(On("a").host->NextChange());
  Must(listener.fd());
  const std::size_t before = descriptors();
  const fabric::Census held = TakeCensus();
  const auto all_gone = [&] {
    const fabric::Census now = TakeCensus();
    return descriptors() == before && std::tie(now.ids, now.port_numbers, now.qps) ==
                                          std::tie(held.ids, held.port_numbers, held.qps);
  };
  EXPECT_GT(FailEachStep(On("a"), On("b"), GetParam().peer, all_gone), 35);
}

TEST_P(EachFabricTest, BothEndsMayLeaveAtOnce) {
  RaceEndings(On("a"), On("b"), GetParam().peer, Setting("PORTCAP_RUNS", 160));
  Must(On("a").host->Current());  // The fabric has then taken all that each host sent.
  Must(On("b").host->Current());
  EXPECT_EQ(TakeCensus().qps, 0);
}

TEST_P(EachFabricTest, AnAttemptMayBeDroppedAfterAnyPoll) {
  for (int polls = 0; polls < 12; ++polls) {
    PendingConnection pending = StartConnect(Peer(), {}, On("a"));
    for (int i = 0; i < polls && IsReadable(Must(pending.fd()), 5ms); ++i) Must(pending.Poll());
  }
  while (listener.AwaitRequest(50ms)) {
  }
  auto [client, server] = Join();
  EXPECT_EQ(Carry(client, server), "hello");
}

INSTANTIATE_TEST_SUITE_P(, EachFabricTest, testing::Values(Ib(), Roce(), Iwarp()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace portcap
