// Connections come and go while links flap, devices are removed, and peers fork and are killed.
// PORTCAP_RUNS is the number of rounds, each of which has every one of those.

#include <fmt/core.h>
#include <malloc.h>

#include <atomic>
#include <future>
#include <list>
#include <random>
#include <shared_mutex>
#include <thread>

#include "portcap/base/blocking_io.h"
#include "portcap/base/file.h"
#include "portcap/base/latch.h"
#include "portcap/base/test_setting.h"
#include "portcap/tests/lab/child.h"
#include "portcap/tests/lab/fixture.h"

namespace portcap::lab {
namespace {

using namespace std::chrono_literals;

constexpr char kOurs[] = "192.0.2.1:7471";
constexpr char kChilds[] = "192.0.2.1:7472";
constexpr Duration kBrief = 2s;  // Whatever takes longer has met a fault, and is given up.
constexpr std::size_t kSize = 256;

// Sends each message back, until the connection ends.
Result<void> Echo(Request request) {
  const Buffer buffer(kSize);
  const auto receive = [&](Connection& end) { return end.PostReceive(buffer); };
  Connection end = PORTCAP_TRY(std::move(request).Accept({.timeout = kBrief, .prepare = receive}));
  while (true) {
    if (PORTCAP_TRY(end.AwaitCompletion(kBrief)).opcode != IBV_WC_RECV) continue;
    PORTCAP_TRY(receive(end));
    PORTCAP_TRY(end.PostSend(buffer));
  }
}

// Calls `opened` each time that it has begun to listen.
void Serve(Listener listener, const std::function<void()>& opened, const std::stop_token& stop) {
  std::list<std::future<Result<void>>> guests;
  for (bool open = false; !stop.stop_requested();) {
    const bool was_open = std::exchange(open, !listener.endpoints().empty());
    if (open && !was_open) opened();
    Result<Request> request = listener.AwaitRequest({open ? kForever : 10ms, stop});
    guests.remove_if([](auto& guest) { return guest.wait_for(0s) == std::future_status::ready; });
    if (request) guests.push_back(std::async(std::launch::async, Echo, *std::move(request)));
  }
}

Result<void> Exchange(Connection& end, std::byte fill) {
  const Buffer out(kSize);
  const Buffer in(kSize);
  std::ranges::fill(out.bytes(), fill);
  PORTCAP_TRY(end.PostReceive(in));
  PORTCAP_TRY(end.PostSend(out));
  for (int i = 0; i < 2; ++i) PORTCAP_TRY(end.AwaitCompletion(kBrief));
  if (!std::ranges::equal(in.bytes(), out.bytes())) throw std::runtime_error("the echo differs");
  return {};
}

// Tries until a message has gone there and back.
Connection Reach(const char* peer) {
  for (const Deadline deadline(kTimeout);; Pause(10ms)) {
    Result<Connection, ConnectError> end = Connect(peer, {.timeout = kBrief});
    const Result<void> done = end ? Exchange(*end, std::byte{1}) : end.error();
    if (done) return *std::move(end);
    if (deadline.Passed()) Must(done);
  }
}

// A server, and two clients that connect, exchange a message and leave, over and over.
class Churn {
 public:
  int done() const { return done_; }
  int failed() const { return failed_; }

  void AwaitProgress() {
    const int goal = done_ + 4;
    if (!Eventually(Deadline(kTimeout), [&] { return done_ >= goal; })) {
      throw std::runtime_error("connections no longer work");
    }
  }

  // Holds back the clients until the server listens again. One that dials while siw begins to
  // listen can spoil the listener for good: see docs/transports.md.
  void RestoreQuietly(const std::function<void()>& restore) {
    const std::scoped_lock hush(dialling_);
    const int before = openings_;
    restore();
    if (!Eventually(Deadline(kTimeout), [&] { return openings_ > before; })) {
      throw std::runtime_error("the server does not listen again");
    }
  }

 private:
  void Call(const std::stop_token& stop) {
    for (unsigned turn = 0; !stop.stop_requested(); ++turn) {
      const Result<void> outcome = CallOnce(turn);
      ++(outcome ? done_ : failed_);
      if (outcome) continue;
      EXPECT_NE(outcome.error().remedy, "") << outcome.error().cause;
      Pause(5ms);
    }
  }

  Result<void> CallOnce(unsigned turn) {
    const std::shared_lock permit(dialling_);
    Connection end = PORTCAP_TRY(Connect(kOurs, {.timeout = kBrief}));
    PORTCAP_TRY(Exchange(end, static_cast<std::byte>(turn)));
    return turn % 2 == 0 ? end.Disconnect(kBrief) : Result<void>();
  }

  std::atomic<int> done_ = 0;
  std::atomic<int> failed_ = 0;
  std::atomic<int> openings_ = 0;
  std::shared_mutex dialling_;
  std::jthread server_{
      [this, listener = Must(Listener::Open(kOurs))](const std::stop_token& stop) mutable {
        Serve(std::move(listener), [this] { ++openings_; }, stop);
      }};
  std::jthread one_{[this](const std::stop_token& stop) { Call(stop); }};
  std::jthread other_{[this](const std::stop_token& stop) { Call(stop); }};
};

struct Holdings {
  std::size_t descriptors;
  std::size_t threads;
  std::size_t heap;
  std::size_t hub_descriptors;  // Under `portcap sim`, which is our parent.
  std::size_t hub_memory;
  std::string kernel_objects;

  // The allocator's caches and the containers' spare capacity differ between two quiet moments.
  bool IsWithin(const Holdings& start) const {
    return descriptors <= start.descriptors && threads <= start.threads &&
           heap <= start.heap + (64U << 10) && hub_descriptors <= start.hub_descriptors &&
           hub_memory <= start.hub_memory + (1U << 20) && kernel_objects.empty();
  }

  std::string ToString() const {
    return fmt::format(
        "{} descriptors, {} threads, {} bytes of heap; hub: {} descriptors, {} bytes; {}",
        descriptors, threads, heap, hub_descriptors, hub_memory,
        kernel_objects.empty() ? "no kernel objects" : kernel_objects);
  }
};

class SoakTest : public DeviceTest {
 protected:
  static Holdings Count() {
    Must(DefaultEnvironment().host->NextChange());  // Watching the host keeps some open.
    const auto entries = [](const std::string& path) { return Must(ListDirectory(path)).size(); };
    Holdings now{.descriptors = entries("/proc/self/fd"), .threads = entries("/proc/self/task")};
    now.heap = mallinfo2().uordblks + mallinfo2().hblkhd;
    now.kernel_objects = KernelObjects().value_or("");
    if (!Simulated()) return now;
    const std::string hub = fmt::format("/proc/{}/", getppid());
    const std::string status = Must(ReadFile(hub + "status"));
    now.hub_descriptors = entries(hub + "fd");
    now.hub_memory = 1024 * std::stoul(status.substr(status.find("RssAnon:") + 8));
    return now;
  }

  // By the carrier: `ip link set down` stops rxe for good.
  static void SetLink(bool up) {
    if (Simulated()) return Control({up ? "port-up" : "port-down", port()});
    Ip(fmt::format("link set d0 carrier {}", up ? "on" : "off"));
  }

  static void SetDevice(bool present) {
    const std::string device = GetParam() + "0";
    if (Simulated()) return Control({present ? "restore" : "remove", device});
    Shell(present ? fmt::format("rdma link add {} type {} netdev d0", device, GetParam())
                  : "rdma link delete " + device);
  }

  static void Control(const Words& words) {
    ASSERT_EQ(Finish(PortcapCommand({"sim", "ctl", words[0], words[1]})).status, 0);
  }

  static void PlayRound(Churn& churn, std::mt19937& random) {
    const auto linger = [&] { Pause(std::chrono::microseconds(random() % 30'000)); };
    churn.AwaitProgress();
    SetLink(false);
    linger();
    SetLink(true);

    churn.AwaitProgress();
    SetDevice(false);
    linger();
    if (GetParam() == "siw" && !Simulated()) {
      churn.RestoreQuietly([] { SetDevice(true); });
    } else {
      SetDevice(true);
    }

    churn.AwaitProgress();
    ASSERT_EQ(Child([] { Reach(kOurs); }).Wait(), 0);
    {
      const Child client([] {
        while (true) Reach(kOurs);
      });
      linger();
    }
    const std::shared_ptr<Latch> listening = Must(Latch::Create());
    std::optional<Child> server(std::in_place, [&] {
      Serve(Must(Listener::Open(kChilds)), [&] { listening->Set(); }, {});
    });
    ASSERT_TRUE(IsReadable(listening->fd(), kTimeout));
    Connection end = Reach(kChilds);
    server.reset();
    Must(end.AwaitDisconnect(kTimeout));
  }

  static void Play(int rounds) {
    std::mt19937 random(Setting("PORTCAP_SEED", 1U));
    Churn churn;
    for (int round = 0; round < rounds && !HasFailure(); ++round) PlayRound(churn, random);
    churn.AwaitProgress();
    fmt::print("{} rounds: {} connections worked, {} failed\n", rounds, churn.done(),
               churn.failed());
  }
};

TEST_P(SoakTest, EverythingReturnsToWhereItBegan) {
  const Holdings cold = Count();
  Play(1);  // Libraries and the allocator keep some of what they first take.
  Holdings start{};
  ASSERT_TRUE(Eventually(Deadline(kTimeout),
                         [&] {
                           start = Count();
                           return start.descriptors <= cold.descriptors &&
                                  start.threads <= cold.threads &&
                                  start.hub_descriptors <= cold.hub_descriptors &&
                                  start.kernel_objects.empty();
                         }))
      << cold.ToString() << "\n"
      << start.ToString();

  Play(Setting("PORTCAP_RUNS", 1));
  Holdings end{};
  EXPECT_TRUE(Eventually(Deadline(kTimeout), [&] { return (end = Count()).IsWithin(start); }));
  fmt::print("before: {}\nafter:  {}\n", start.ToString(), end.ToString());
}

INSTANTIATE_TEST_SUITE_P(, SoakTest, testing::Values("rxe", "siw"),
                         [](const auto& row) { return row.param; });

}  // namespace
}  // namespace portcap::lab
