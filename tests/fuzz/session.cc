// A messenger with a session under way, whose peer sends any hello and any frames.

#include "portcap/base/testing.h"
#include "portcap/consumer/connect.h"
#include "portcap/consumer/listener.h"
#include "portcap/consumer/messaging/protocol.h"
#include "portcap/fabric/file/file.h"
#include "portcap/tests/fuzz/target.h"
#include "portcap/tests/messaging/frames.h"
#include "portcap/tests/messaging/stepped_hosts.h"

namespace portcap::fuzz {
namespace {

using namespace std::chrono_literals;
using namespace messaging;

enum class Step : std::uint8_t {
  kFrame,             // Then its bytes.
  kFrameAboutRegion,  // The same for one control, whose region is made the one that was exposed.
  kSend,              // The program's calls. This takes a size.
  kTransfer,          // This takes an opcode.
  kShutdown,
  kWait,
  kCount,
};

constexpr std::size_t kExposedAt = 64;
constexpr std::size_t kExposedSize = 4096;
constexpr Region kPeersRegion{7, 1 << 20};
constexpr MessengerOptions kOptions{.max_message_size = 1 << 20};

void CheckCodecs(const Bytes& bytes) {
  if (const std::optional<Hello> hello = Hello::Decode(bytes)) {
    Require(Hello::Decode(hello->Encode()).value().Encode() == hello->Encode(),
            "a hello is written back");
  }
  if (const auto addresses = DecodeAddresses(bytes); Succeeded(addresses)) {
    Require(*DecodeAddresses(EncodeAddresses(*addresses)) == *addresses,
            "addresses are written back");
  }
}

// The messenger accepts, or else connects. The other end is a bare connection.
class Exchange {
 public:
  Exchange(bool connects, const Bytes& hello)
      : messenger_(hosts_.MakeMessenger(connects ? 1 : 0, kOptions)) {
    const ConnectionOptions options{.private_data = hello, .keepalive = kForever};
    std::optional<PendingConnection> pending;
    std::optional<Listener> listener;
    if (connects) {
      listener = Must(Listener::Open(":7000", hosts_.environment(0)));
      session_ = messenger_.StartConnect("192.0.2.1:7000");
    } else {
      pending = StartConnect("192.0.2.1:7000", options, hosts_.environment(1));
    }
    for (int round = 0; round < 8 && !peer_; ++round) {
      Settle();
      if (std::optional<Request> request =
              listener ? Must(listener->PollRequest()) : std::nullopt) {
        pending = Must(std::move(*request).StartAccept(options));
      }
      if (!pending) continue;
      Must(pending->fd());
      auto progress = pending->Poll();
      if (!progress) break;
      peer_ = *std::move(progress);
    }
  }
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  ~Exchange() {
    if (peer_) peer_->Abort();
    if (session_) session_->Abort();
  }

  void Play(Step step, ScriptReader& script) {
    if (step <= Step::kFrameAboutRegion)
      SendFrame(script.TakeBytes(), step == Step::kFrameAboutRegion);
    if (step == Step::kWait) hosts_.Step(1s);
    const auto number =
        step == Step::kSend || step == Step::kTransfer ? script.Take<std::uint8_t>() : 0U;
    if (session_ && step == Step::kSend)
      Succeeded(session_->Send(Bytes(std::size_t{2} * number * number), 0s));
    if (session_ && step == Step::kShutdown) session_->Shutdown();
    if (session_ && step == Step::kTransfer) {
      const Operation operation{static_cast<Opcode>(1 + number % 4), local_.slice(8, 8),
                                kPeersRegion};
      if (Succeeded(session_->StartTransfer(0, {operation}))) ++started_;
    }
    Settle();
  }

  void Finish() {
    if (session_) session_->Abort();
    Settle();
    Require(started_ == 0, "each transfer completes");
    Require(!session_ || ended_, "the session ends");
    const auto is_clear = [](ByteView bytes) {
      return std::ranges::count(bytes, std::byte{0}) == std::ssize(bytes);
    };
    Require(is_clear(memory_.bytes().first(kExposedAt)) &&
                is_clear(memory_.bytes().last(kExposedAt)) && is_clear(local_.bytes().first(8)) &&
                is_clear(local_.bytes().last(8)),
            "no byte outside an exposure or a transfer changes");
  }

 private:
  void SendFrame(Bytes frame, bool about_region) {
    CheckCodecs(frame);
    if (about_region && frame.size() == FrameHeader::kSize + kControlSize)
      AimAtRegion(std::span(frame).last<kControlSize>());
    if (!peer_) return;
    while (peer_->PostReceive(inbox_)) continue;
    const Buffer& sent = frames_.emplace_back(frame.size());
    std::ranges::copy(frame, sent.bytes().begin());
    std::ignore = peer_->PostSend(sent);
  }

  // A fuzzer cannot guess the id.
  void AimAtRegion(std::span<std::byte, kControlSize> bytes) const {
    Result<std::vector<Control>> controls = DecodeControls(bytes);
    if (!controls) return;
    std::visit(
        [&](auto& control) {
          if constexpr (requires { control.region; }) control.region = region_.id;
        },
        controls->front());
    EncodeControl(controls->front(), bytes);
  }

  void Settle() {
    for (int round = 0; round < 3; ++round) {
      hosts_.Step(100us);
      while (const std::optional<SessionEvent> event = Must(messenger_.PollEvent())) Handle(*event);
      while (peer_ && peer_->PollCompletion().value_or(std::nullopt)) continue;
    }
  }

  void Handle(const SessionEvent& event) {
    using enum SessionEvent::Kind;
    Require(!ended_, "no event follows the end");
    Succeeded(event.result);
    Require(event.message.bytes().size() <= kOptions.max_message_size,
            "a message is within the limit");
    session_ = event.session;
    if (event.kind == kOpened) {
      region_ =
          session_->Expose(memory_.slice(kExposedAt, kExposedSize), Access::kAtomic).value_or({});
    }
    if (event.kind == kCompleted) --started_;
    ended_ = event.kind == kEnded;
  }

  static const fabric::Description& Builtin() {
    static const fabric::Description description = fabric::BuiltinFabric();
    return description;
  }

  SteppedHosts hosts_{Builtin()};
  const Buffer memory_{kExposedSize + 2 * kExposedAt, Access::kAtomic};
  const Buffer local_{24};
  const Buffer inbox_{kFrameSize};
  std::vector<Buffer> frames_;
  Messenger messenger_;
  std::optional<Session> session_;
  std::optional<Connection> peer_;
  Region region_;
  int started_ = 0;
  bool ended_ = false;
};

void Run(std::string_view input) {
  constexpr std::size_t kMaxPrivateData = 56;
  ScriptReader script(input);
  const bool connects = script.Take<std::uint8_t>() % 2 != 0;
  Bytes hello = script.TakeBytes();
  CheckCodecs(hello);
  hello.resize(std::min(hello.size(), kMaxPrivateData));
  Exchange exchange(connects, hello);
  for (int steps = 0; steps < 200 && !script.done(); ++steps)
    exchange.Play(script.Choose<Step>(), script);
  exchange.Finish();
}

std::vector<std::string> Seeds() {
  using enum Step;
  using Kind = FrameHeader::Kind;
  using Record = RecordHeader::Kind;
  const auto byte = [](int value) { return static_cast<std::uint8_t>(value); };
  const Bytes data = ToBytes("12345678");
  const ListenAddress address{IpAddress::Parse("198.51.100.1").value(), 7000, 1,
                              ListenAddress::Transport::kRoce, true};
  const std::string accepting = Script(byte(0), Hello{.max_message_size = 1 << 20}.Encode(), kFrame,
                                       Frame({.credits = kCredits}));
  const std::string connecting =
      Script(byte(1), Hello{.kind = Hello::Kind::kAccepted, .max_message_size = 1 << 20}.Encode(),
             kFrame, Frame({.kind = Kind::kAddresses}, {EncodeAddresses({&address, 1})}));
  const Bytes copy_instead = ControlFrame(KeyGrant{kPeersRegion.id, Refusal::kCopyInstead});
  std::vector<std::string> seeds;
  for (const std::string& exchange :
       {Script(kFrame,
               Frame({.kind = Kind::kStream}, {RecordHeader{Record::kMessage, 8}.Encode(), data,
                                               RecordHeader{Record::kClose}.Encode()}),
               kSend, byte(1), kShutdown, kFrame, Frame({.kind = Kind::kEnd, .ack = {10, 10}})),
        Script(kFrame,
               Frame({.kind = Kind::kStream},
                     {RecordHeader{Record::kOffer, 16}.Encode(), Region{7, 8}.Encode()}),
               kFrame, copy_instead, kFrame, Frame({.kind = Kind::kReadData}, {data}), kFrame,
               ControlFrame(CopyDone{})),
        Script(kSend, byte(200), kFrame, Frame({.ack = {20, 20}}), kFrame, ControlFrame(Blocked{}),
               kWait, kWait),
        Script(kTransfer, byte(0), kFrame, copy_instead, kFrame, ControlFrame(CopyDone{}),
               kTransfer, byte(1), kFrame,
               ControlFrame(KeyGrant{7, Refusal::kNone, true, true, 1, 4096, 64}), kFrame,
               ControlFrame(KeyRevoked{7})),
        Script(kTransfer, byte(2), kFrame, ControlFrame(AtomicAnswer{.sequence = 1}), kFrame,
               ControlFrame(Fence{1})),
        Script(kFrameAboutRegion, ControlFrame(KeyRequest{}), kFrameAboutRegion,
               ControlFrame(AtomicRequest{.sequence = 1, .offset = 4088, .operand = 1}),
               kFrameAboutRegion, ControlFrame(CopyRequest{true, 0, 4088, 8}), kFrame,
               Frame({.kind = Kind::kWriteData}, {data}), kFrameAboutRegion,
               ControlFrame(CopyRequest{false, 0, 0, 4096}))}) {
    seeds.push_back(accepting + exchange);
    seeds.push_back(connecting + exchange);
  }
  return seeds;
}

const bool kRegistered = Register({"session", Form::kBinary, Run, Seeds});

}  // namespace
}  // namespace portcap::fuzz
