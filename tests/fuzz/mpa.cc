// One end of an iWARP connection, whose peer sends any bytes.

#include "portcap/cma/iwarp/connection.h"
#include "portcap/cma/iwarp/test_link.h"
#include "portcap/tests/fuzz/settle.h"
#include "portcap/tests/fuzz/target.h"

namespace portcap::fuzz {
namespace {

using namespace iwarp;

enum class Step : std::uint8_t {
  kSend,    // Then the peer's bytes.
  kAccept,  // Then the private data.
  kReject,  // Likewise.
  kDisconnect,
  kStopQp,
  kHangUp,
  kWait,
  kCount,
};

// The first byte.
enum Setup : std::uint8_t {
  kConnects = 1,
  kRevision1 = 2,
  kPeerToPeer = 4,
  kCrc = 8,
  kSendRtr = 16,
  kNoWriteRtr = 32,
  kByteByByte = 64,
  kRoomy = 128,
};

Settings SettingsOf(unsigned setup) {
  const auto has = [&](Setup bit) { return (setup & bit) != 0; };
  return {.revision = has(kRevision1) ? 1 : 2,
          .peer_to_peer = has(kPeerToPeer) && !has(kRevision1),
          .crc = has(kCrc),
          .private_data_limit = has(kRoomy) ? kMaxPayloadSize : Settings{}.private_data_limit,
          .rtr_kinds = {.send = has(kSendRtr), .write = !has(kNoWriteRtr), .read = true}};
}

// What `take` makes of the bytes must not depend on where the stream cuts them.
template <typename Take>
void CheckCutting(const Bytes& bytes, Take take) {
  Bytes whole = bytes;
  const auto at_once = take(whole);
  const bool taken = Succeeded(at_once) && at_once->has_value();
  Require(taken ? whole.size() < bytes.size() : whole == bytes, "only a whole frame is taken");
  if (!taken) return;

  Bytes exact(bytes.begin(), bytes.end() - std::ssize(whole));
  Bytes short_one(exact.begin(), exact.end() - 1);
  const auto early = take(short_one);
  Require(early && !*early, "a frame that lacks a byte is waited for");
  Require(take(exact).value_or({}) == *at_once && exact.empty(), "what follows does not matter");
}

void CheckCodec(Bytes bytes) {
  CheckCutting(bytes, [](Bytes& unread) { return TakeFrame(unread); });
  CheckCutting(bytes, [](Bytes& unread) { return TakeFpdu(unread, false); });
  CheckCutting(bytes, [](Bytes& unread) { return TakeFpdu(unread, true); });
  if (const std::optional<Frame> frame = TakeFrame(bytes).value_or({})) {
    Bytes written = Encode(*frame);
    Require(TakeFrame(written).value_or({}) == frame && written.empty(), "a frame is written back");
  }
}

// What the connection does with its QP.
struct QpState {
  int holds = 0;
  std::function<void()> stop;  // While it runs.
};

class Qp final : public HeldQp {
 public:
  explicit Qp(QpState& state) : state_(state) { ++state_.holds; }
  ~Qp() override {
    --state_.holds;
    state_.stop = {};
  }

  Result<void> Start(Stream&, ReadDepths depths, std::function<void()> on_stop) override {
    Require(WithinLimit(depths), "a QP gets depths that it can have");
    state_.stop = std::move(on_stop);
    return {};
  }
  void Close() override {}

 private:
  QpState& state_;
};

bool MayFollow(std::optional<Event::Type> last, Event::Type next, bool connects) {
  using enum Event::Type;
  if (last == kEstablished) return next == kClosed;
  if (last ? last == kRequest : connects) return next == kEstablished || next == kFailed;
  return !last && (next == kRequest || next == kNoRequest);
}

void Run(std::string_view input) {
  ScriptReader script(input);
  const auto setup = script.Take<std::uint8_t>();
  const bool connects = (setup & kConnects) != 0;
  const Offer offer{.depths = {3, 5}};

  TimerQueue timer_queue;
  TestLink link(timer_queue, (setup & kByteByByte) != 0 ? 1 : TestLink::kUncut);
  std::unique_ptr<Stream> peer = link.Open(1);
  QpState qp;
  std::optional<Event::Type> last;
  Connection connection(
      timer_queue, [&](std::uint32_t) { return std::make_unique<Qp>(qp); }, SettingsOf(setup),
      [&](const Event& event) {
        Require(MayFollow(last, event.type, connects), "events come in their order");
        Require(event.private_data.size() <= SettingsOf(setup).private_data_limit,
                "private data stays within the limit");
        last = event.type;
      });
  if (connects) {
    Require(Succeeded(connection.Connect(offer, [&] { return link.Open(0); })), "it can connect");
  } else {
    connection.AwaitRequest(link.Open(0));
  }

  while (!script.done()) {
    const auto step = script.Choose<Step>();
    const Bytes bytes = step <= Step::kReject ? script.TakeBytes() : Bytes();
    if (step == Step::kSend) CheckCodec(bytes);
    if (step == Step::kSend && peer && !bytes.empty()) peer->Write(bytes);
    if (step == Step::kAccept) Succeeded(connection.Accept({0, offer.depths, bytes}));
    if (step == Step::kReject) Succeeded(connection.Reject(bytes));
    if (step == Step::kDisconnect) Succeeded(connection.Disconnect());
    if (step == Step::kStopQp && qp.stop) std::exchange(qp.stop, {})();
    if (step == Step::kHangUp) peer.reset();
    timer_queue.Advance(step == Step::kWait ? kRequestTimeout : Duration{});
  }

  peer.reset();
  Settle(timer_queue);
  Require(last && last != Event::Type::kEstablished, "the owner hears how it ended");
  Require(qp.holds == 0, "the QP is let go");
}

std::vector<std::string> Seeds() {
  using enum Step;
  using enum FpduKind;
  const Bytes data = ToBytes("hello");
  std::vector<std::string> seeds;
  for (const unsigned bits : {0U, unsigned{kRevision1}, unsigned{kPeerToPeer},
                              unsigned{kPeerToPeer | kCrc | kNoWriteRtr | kByteByByte},
                              unsigned{kPeerToPeer | kSendRtr | kRoomy}}) {
    const Settings settings = SettingsOf(bits);
    const Frame request = MakeRequest(settings, {3, 5}, data);
    const Terms terms = Grant(settings, request, {5, 3});
    const Bytes terminate = EncodeTerminate(TerminateCode::kLocalFailure, terms.crc);
    const std::string asked = Script(static_cast<std::uint8_t>(bits), kSend, Encode(request));
    const std::string asking = Script(static_cast<std::uint8_t>(bits | kConnects), kSend);
    seeds.push_back(asked + Script(kReject, data));
    seeds.push_back(asked + Script(kAccept, data, kSend,
                                   EncodeEmpty(terms.rtr.value_or(kEmptySend), terms.crc),
                                   kStopQp));
    seeds.push_back(asking + Script(Encode(MakeReject(settings, request, data))));
    seeds.push_back(asking + Script(Encode(MakeReply(request, terms, data)), kSend,
                                    EncodeEmpty(kEmptyReadResponse, terms.crc), kSend, terminate));
  }
  return seeds;
}

const bool kRegistered = Register({"mpa", Form::kBinary, Run, Seeds});

}  // namespace
}  // namespace portcap::fuzz
