// The ends of a session, as programs. Each client prints its cost. PORTCAP_PEER is the address.

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "portcap/base/environment.h"
#include "portcap/base/process/process.h"
#include "portcap/consumer/messenger.h"
#include "portcap/tests/bench/connections/rig.h"
#include "portcap/tests/bench/contest.h"

namespace portcap::bench {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kSmall = 64;
constexpr std::size_t kLarge = 1 << 20;

int Times() { return static_cast<int>(Count()); }

Result<Message> Next(const Session& session) {
  if (std::optional<Message> message = PORTCAP_TRY(session.Receive())) return *std::move(message);
  return Error{ErrorCode::kWrongResult, "the peer closed too early", "look at its output"};
}

// It answers each message, or only the empty ones. Its first is a region for the peer to write.
Result<void> Serve(bool answers_each) {
  const Buffer target(kLarge, Access::kWrite);
  Messenger messenger = PORTCAP_TRY(Messenger::Listen(GetEnv("PORTCAP_PEER")));
  const Session session = PORTCAP_TRY(messenger.Accept(1min));
  PORTCAP_TRY(session.Send(PORTCAP_TRY(session.Expose(target, Access::kWrite)).Encode()));
  while (const std::optional<Message> message = PORTCAP_TRY(session.Receive())) {
    if (answers_each || message->bytes().empty()) PORTCAP_TRY(session.Send(message->bytes()));
  }
  return session.Close();
}

class Client {
 public:
  static Result<Client> Connect() {
    // Where there is a CPU for it, it polls all the time, as the clients of its peers do.
    Messenger messenger = PORTCAP_TRY(Messenger::Create({.spin = kForever}));
    const Session session = PORTCAP_TRY(messenger.Connect(GetEnv("PORTCAP_PEER")));
    const Region target = PORTCAP_TRY(Region::Decode(PORTCAP_TRY(Next(session)).bytes()));
    return Client(std::move(messenger), session, target);
  }

  Result<void> PingPong(int count) {
    for (; count > 0; count -= 2) {
      PORTCAP_TRY(session_.Send(source_.bytes().first(kSmall)));
      PORTCAP_TRY(Next(session_));
    }
    return {};
  }

  Result<void> Stream(int count) {
    for (; count > 0; --count) PORTCAP_TRY(session_.Send(source_.bytes().first(kSmall)));
    PORTCAP_TRY(session_.Send(""));
    PORTCAP_TRY(Next(session_));
    return {};
  }

  Result<void> Write(int count) {
    constexpr int kAtOnce = 8;
    const std::vector batch{Operation::Write(source_, target_)};
    TimePoint last = RealClock().Now();
    for (int i = 0; i < count + kAtOnce; ++i) {
      if (i >= kAtOnce) {
        PORTCAP_TRY(PORTCAP_TRY(messenger_.AwaitEvent()).result);
        const TimePoint before = std::exchange(last, RealClock().Now());
        longest_gap = std::max<Duration>(longest_gap, last - before);
      }
      if (i < count) PORTCAP_TRY(session_.StartTransfer(0, batch));
    }
    return {};
  }

  Result<void> Report(double cost) const {
    fmt::print("cost {}\n", cost);
    return session_.Close();
  }

  Duration longest_gap{};  // Between two writes' completions.

 private:
  Client(Messenger messenger, const Session& session, Region target)
      : messenger_(std::move(messenger)), session_(session), target_(target) {}

  Messenger messenger_;
  Session session_;
  Region target_;
  Buffer source_{kLarge};
};

// In µs for each, after a tenth as many to warm up.
Result<void> Time(Result<void> (Client::*work)(int)) {
  Client client = PORTCAP_TRY(Client::Connect());
  PORTCAP_TRY((client.*work)(Times() / 10));
  const Stopwatch watch;
  PORTCAP_TRY((client.*work)(Times()));
  return client.Report(watch.Microseconds() / Times());
}

// The longest pause in ms, while PORTCAP_FAULT runs.
Result<void> WriteThroughFault() {
  Client client = PORTCAP_TRY(Client::Connect());
  PORTCAP_TRY(client.Write(Times() / 2));
  client.longest_gap = {};
  Process fault =
      PORTCAP_TRY(Process::Start({{"/bin/sh", "-ec", "sleep 0.1; " + GetEnv("PORTCAP_FAULT")}}));
  PORTCAP_TRY(client.Write(Times()));
  if (fault.Wait(Deadline(0s)) != 0) {
    return Error{ErrorCode::kWrongResult, "the fault did not strike in time: " + fault.output(),
                 "write more"};
  }
  return client.Report(std::chrono::duration<double, std::milli>(client.longest_gap).count());
}

double ResidentKibibytes() {
  double size = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * getpagesize() / 1024;
}

double Descriptors() {
  return static_cast<double>(
      std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}));
}

// Of the calling thread, which is all that a messenger runs on while that thread waits in it.
double CpuMicroseconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return 1e6 * static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e3;
}

// Each peer sends enough to touch all its rail's buffers, and then stays idle.
Result<void> HoldIdleSessions() {
  Messenger messenger = PORTCAP_TRY(Messenger::Create());
  std::vector<Session> sessions;
  for (int i = 0; i < Times(); ++i) {
    sessions.push_back(PORTCAP_TRY(messenger.Connect(GetEnv("PORTCAP_PEER"))));
    PORTCAP_TRY(sessions.back().Send(Bytes(64 << 10)));
    PORTCAP_TRY(Next(sessions.back()));
  }
  std::ignore = sessions.front().Receive();  // Until the server goes.
  return {};
}

Result<void> ServeIdleSessions() {
  // The keepalives come in the second wait, and none in the first.
  Messenger messenger = PORTCAP_TRY(Messenger::Listen(GetEnv("PORTCAP_PEER"), {.keepalive = 20s}));
  double memory = 0;
  for (int served = 0; served < Times();) {
    const SessionEvent event = PORTCAP_TRY(messenger.AwaitEvent(1min));
    if (event.kind != SessionEvent::Kind::kMessage) continue;
    PORTCAP_TRY(event.session.Send(event.message.bytes()));
    if (served++ == 0) memory = ResidentKibibytes();
  }
  const auto cpu_in = [&](Duration time) {
    const double before = CpuMicroseconds();
    std::ignore = messenger.AwaitEvent(time);
    return CpuMicroseconds() - before;
  };
  cpu_in(4s);
  const double between = cpu_in(5s);
  const double keepalives = cpu_in(20s);
  fmt::print("cost {} {} {} {}\n", (ResidentKibibytes() - memory) / (Times() - 1), Descriptors(),
             between, keepalives / Times());
  return {};
}

const bool kRolesRegistered =
    Register("echo", [] { return Serve(true); }) && Register("sink", [] { return Serve(false); }) &&
    Register("ping-pong", [] { return Time(&Client::PingPong); }) &&
    Register("stream", [] { return Time(&Client::Stream); }) &&
    Register("write", [] { return Time(&Client::Write); }) &&
    Register("write-through-fault", WriteThroughFault) && Register("hold-idle", HoldIdleSessions) &&
    Register("serve-idle", ServeIdleSessions);

}  // namespace
}  // namespace portcap::bench
