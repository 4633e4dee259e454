// Each of these brings out a fault of Linux's that docs/transports.md describes.

#include <pthread.h>
#include <rdma/rdma_user_cm.h>
#include <sys/mount.h>

#include <fstream>
#include <future>
#include <thread>

#include "portcap/tools/commands/matrix/scenarios/kernel_oracle.h"
#include "portcap/tools/commands/matrix/scenarios/mpa_peer.h"
#include "portcap/tools/commands/matrix/scenarios/roles.h"

namespace portcap::matrix {
namespace {

using iwarp::Segment;
using iwarp::SegmentHeader;
using namespace std::chrono_literals;

constexpr Duration kNever = 5s;  // For what takes a millisecond, or else is stuck for good.

Result<Listener> ListenAt(const Endpoint& local, const ScenarioContext& context) {
  return Listener::Open(std::span(&local, 1), context.environment);
}

// On a thread that gets the guest's one CPU as soon as it wakes, even in the midst of a system call
// of this thread's. That turns a rare race into a likely one.
template <typename Work>
auto Preempting(Work work) {
  return std::async(std::launch::async, [work] {
    const sched_param priority{.sched_priority = 1};
    pthread_setschedparam(pthread_self(), SCHED_FIFO, &priority);
    return work();
  });
}

Segment FirstOf(iwarp::Opcode opcode, ByteView payload) {
  Segment segment{SegmentHeader::For(opcode), payload};
  if (!segment.header.tagged) segment.header.msn = 1;
  return segment;
}

Result<std::pair<Connection, MpaPeer>> AcceptMpaPeer(const ScenarioContext& context) {
  Listener listener = PORTCAP_TRY(ListenAt(context.server, context));
  MpaPeer peer = PORTCAP_TRY(MpaPeer::SendRequest(context.server));
  Connection server = PORTCAP_TRY(
      PORTCAP_TRY(listener.AwaitRequest(kTimeout)).Accept({.confirm_each_request = false}));
  PORTCAP_TRY(peer.AwaitReply());
  return std::pair(std::move(server), std::move(peer));
}

// Skips the SENDs that come before the answer.
Result<void> ReadNothing(MpaPeer& peer, std::uint32_t msn) {
  constexpr std::uint32_t kSink = 0x1234;
  const Bytes request = iwarp::ReadRequest{kSink}.Encode();
  Segment segment = FirstOf(iwarp::Opcode::kReadRequest, request);
  segment.header.msn = msn;
  PORTCAP_TRY(peer.Send(segment));
  do segment = PORTCAP_TRY(peer.Receive());
  while (segment.header.opcode == iwarp::Opcode::kSend);
  return Expect(segment.header.opcode == iwarp::Opcode::kReadResponse &&
                    segment.header.stag == kSink && segment.payload.empty(),
                "an empty READ gets an empty answer");
}

// Debian's kernels up to 6.12 are by default preempted only at certain points.
Result<void> AllowPreemption() {
  if (mount("none", "/sys/kernel/debug", "debugfs", 0, nullptr) != 0 && errno != EBUSY) {
    return SystemError("mount debugfs, to allow full preemption", errno);
  }
  std::ofstream mode("/sys/kernel/debug/sched/preempt");
  // A kernel whose mode is fixed has no such file.
  return Expect(!mode.is_open() || (mode << "full").flush().good(),
                "the kernel allows full preemption");
}

}  // namespace

Result<void> ProvokeTerminate(const ScenarioContext& context) {
  auto [server, peer] = PORTCAP_TRY(AcceptMpaPeer(context));
  Segment write = FirstOf(iwarp::Opcode::kWrite, BytesOf("nowhere"));
  write.header.stag = 0xbad00;
  PORTCAP_TRY(peer.Send(write));
  const Segment answer = PORTCAP_TRY(peer.Receive());
  const std::optional<iwarp::Terminate> terminate = iwarp::Terminate::Decode(answer.payload);
  if (answer.header.opcode != iwarp::Opcode::kTerminate || !terminate)
    return Expect(false, "a WRITE with a wrong key is answered by a Terminate");
  return Expect(terminate->header == write.header, "the Terminate's flags show what it quotes");
}

Result<void> ReadNothingFromBusySender(const ScenarioContext& context) {
  const Buffer message(16 << 20);  // More than TCP's buffers hold.
  auto ends = PORTCAP_TRY(AcceptMpaPeer(context));
  PORTCAP_TRY(ReadNothing(ends.second, 1));
  fmt::print("an idle QP has answered\n");
  PORTCAP_TRY(ends.first.PostSend(message));
  auto read = std::async(std::launch::async, [&]() -> Result<void> {
    PORTCAP_TRY(ends.second.Receive());
    return ReadNothing(ends.second, 2);
  });
  while (read.wait_for(10ms) != std::future_status::ready)
    std::ignore = ends.first.PollCompletion();
  return read.get();
}

Result<void> SendRightAfterReply(const ScenarioContext& context) {
  PORTCAP_TRY(AllowPreemption());
  const Buffer inbox(8);
  const auto prepare = [&](Connection& connection) { return connection.PostReceive(inbox); };
  Listener listener = PORTCAP_TRY(ListenAt(context.server, context));
  for (int round = 0; round < 50; ++round) {
    MpaPeer peer = PORTCAP_TRY(MpaPeer::SendRequest(context.server));
    auto sent = Preempting([&]() -> Result<void> {
      PORTCAP_TRY(peer.AwaitReply());
      return peer.Send(FirstOf(iwarp::Opcode::kSend, BytesOf("first")));
    });
    Connection server =
        PORTCAP_TRY(PORTCAP_TRY(listener.AwaitRequest(kTimeout)).Accept({.prepare = prepare}));
    PORTCAP_TRY(sent.get());
    PORTCAP_TRY(Expect(!!server.AwaitCompletion(kNever), "the first message arrives"));
  }
  return {};
}

Result<void> CallOpeningListener(const ScenarioContext& context) {
  for (Endpoint local = context.server; local.port < context.server.port + 200; ++local.port) {
    auto caller = Preempting([local] {
      Result<MpaPeer> peer = MpaPeer::SendRequest(local);
      for (const Deadline deadline(kTimeout); !peer && !deadline.Passed();) {
        std::this_thread::sleep_for(50us);
        peer = MpaPeer::SendRequest(local);
      }
      return peer;
    });
    Listener listener = PORTCAP_TRY(ListenAt(local, context));
    const MpaPeer peer = PORTCAP_TRY(caller.get());
    PORTCAP_TRY(Expect(!!listener.AwaitRequest(kNever), "the listener hears its first caller"));
  }
  return {};
}

// The freed id stays in a list, whose corruption the kernel notices once the memory is used again.
Result<void> ResolveRoutedIdAgain(const ScenarioContext& context) {
  const Endpoint unscoped{IpAddress::Parse("fe80::1").value_or(IpAddress())};
  for (int round = 0; round < 100; ++round) {
    CmId first = PORTCAP_TRY(ResolveRaw(context, context.server));
    const CmId second = PORTCAP_TRY(ResolveRaw(context, context.server));
    PORTCAP_TRY(Expect(!first.ResolveAddress({}, unscoped.ToSockaddr(), Deadline(kTimeout)),
                       "an id with a route is refused another address"));
  }
  return {};
}

// The kernel warns of the leak when the device goes, which fails the cell.
Result<void> MigrateWithoutAlternatePath(const ScenarioContext& context) {
  {
    Listener listener = PORTCAP_TRY(ListenAt(context.server, context));
    CmId id = PORTCAP_TRY(ResolveRaw(context, context.server));
    PORTCAP_TRY(id.Connect({.qp_number = 0x100}));
    auto server = std::async(std::launch::async, [&]() -> Result<Connection, ConnectError> {
      return PORTCAP_TRY(listener.AwaitRequest(kTimeout)).Accept();
    });
    PORTCAP_TRY(AwaitRaw(id.channel(), CmEventType::kConnectResponse));
    PORTCAP_TRY(id.Confirm());
    const Connection accepted = PORTCAP_TRY(server.get());
    const struct {
      rdma_ucm_cmd_hdr header;
      rdma_ucm_notify body;
    } notify{{RDMA_USER_CM_CMD_NOTIFY, sizeof notify.body, 0}, {id.number(), IBV_EVENT_PATH_MIG}};
    std::ignore = id.channel().Execute(BytesOf(notify), {});  // To refuse it would be right too.
  }
  return context.Rig("remove");
}

}  // namespace portcap::matrix
