// The two ends of a soak: `traffic serve ENDPOINT`, and `traffic call ENDPOINT SECONDS`.

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <thread>

#include "portcap/base/rng.h"
#include "portcap/base/testing.h"
#include "portcap/base/text.h"
#include "portcap/consumer/messenger.h"

namespace portcap::soak {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMaxSize = 1 << 18;
constexpr Duration kTimeout = 60s;  // Longer than any fault.
constexpr MessengerOptions kOptions{.keepalive = 2s, .spin = {}};

// Offers each peer a region, and sends its messages back.
[[noreturn]] void Serve(std::string_view local) {
  using enum SessionEvent::Kind;
  Messenger messenger = Must(Messenger::Listen(local, kOptions));
  std::map<std::uint64_t, Buffer> regions;
  while (true) {
    const SessionEvent event = Must(messenger.AwaitEvent());
    const Session& session = event.session;
    // A peer may go at any moment. The client judges the answers.
    if (event.kind == kOpened) {
      const Buffer& memory =
          regions.try_emplace(session.id(), kMaxSize, Access::kReadWrite).first->second;
      const Result<Region> region = session.Expose(memory, Access::kReadWrite);
      if (region) std::ignore = session.Send(region->Encode(), 0s);
    }
    if (event.kind == kMessage) std::ignore = session.Send(event.message.bytes(), 0s);
    if (event.kind == kPeerClosed) session.Shutdown();
    if (event.kind == kEnded) regions.erase(session.id());
  }
}

// Whatever the faults, a session that has opened must give right answers.
class Client {
 public:
  explicit Client(const Session& session)
      : session_(session), region_(Must(Region::Decode(Receive().bytes()))) {}

  void Exchange(Rng& rng) const {
    const std::size_t size = 1 + rng.Below(kMaxSize >> rng.Below(16));
    const std::span<std::byte> sent = out_.bytes().first(size);
    std::ranges::generate(sent, [byte = rng.Next()]() mutable { return std::byte(++byte % 251); });
    Must(session_.Send(sent, kTimeout));
    if (!std::ranges::equal(Receive().bytes(), sent)) throw std::runtime_error("an echo differs");

    Must(session_.Transfer({Operation::Write(out_.first(size), region_)}));
    Must(session_.Transfer({Operation::Read(in_.first(size), region_)}));
    if (!std::ranges::equal(in_.bytes().first(size), sent))
      throw std::runtime_error("a read differs from the write before it");
  }

 private:
  Message Receive() const { return Must(session_.Receive(kTimeout)).value_or(Message()); }

  const Session session_;
  const Region region_;
  const Buffer out_{kMaxSize};
  const Buffer in_{kMaxSize};
};

// One session lasts throughout. Others come, and end in each possible way.
void Call(std::string_view peer, Duration span) {
  Messenger messenger = Must(Messenger::Create(kOptions));
  Result<Session> lasting = messenger.Connect(peer);
  for (const Deadline deadline(kTimeout); !lasting && !deadline.Passed();) {
    std::this_thread::sleep_for(100ms);
    lasting = messenger.Connect(peer);
  }
  const Client client(Must(lasting));
  Rng rng(1);
  int exchanges = 0;
  int sessions = 0;
  for (const Deadline deadline(span); !deadline.Passed(); ++exchanges) {
    client.Exchange(rng);
    std::this_thread::sleep_for(20ms);
    if (!rng.OneIn(10)) continue;
    const Result<Session> brief = messenger.Connect(peer);
    if (!brief) continue;
    ++sessions;
    Client(*brief).Exchange(rng);
    if (rng.OneIn(3))
      brief->Abort();
    else if (rng.OneIn(2))
      Must(brief->Close(kTimeout));
  }
  Must(lasting->Close(kTimeout));
  std::uint64_t failures = 0;
  for (const RailStatus& rail : lasting->status().rails) failures += rail.failures;
  if (failures == 0) throw std::runtime_error("no fault has reached the session");
  fmt::print("{} exchanges and {} rail failures in one session, beside {} others\n", exchanges,
             failures, sessions);
}

}  // namespace
}  // namespace portcap::soak

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the soak, as it should.
int main(int argc, char** argv) {
  const std::vector<std::string_view> words(argv + 1, argv + argc);
  if (words.at(0) == "serve") portcap::soak::Serve(words.at(1));
  portcap::soak::Call(words.at(1),
                      std::chrono::seconds(portcap::ParseNumber<int>(words.at(2)).value_or(0)));
}
