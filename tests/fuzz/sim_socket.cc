// What two processes write to the hub's socket. Time is stepped and there are no threads, so that
// a run repeats.

#include <poll.h>
#include <sys/socket.h>

#include "portcap/base/blocking_io.h"
#include "portcap/base/testing.h"
#include "portcap/fabric/file/file.h"
#include "portcap/fabric/hub/client_session.h"
#include "portcap/tests/fuzz/conversations.h"
#include "portcap/tests/fuzz/settle.h"
#include "portcap/tests/fuzz/target.h"

namespace portcap::fuzz {
namespace {

using namespace fabric;
using namespace fabric::hub;

// Each is followed by a byte, which picks the process.
enum class Step : std::uint8_t {
  kFrame,  // Then its fields, and the size of its content.
  kBytes,  // Then bytes, which go without a frame around them.
  kRestart,
  kWait,  // Then a power of two, in milliseconds.
  kCount,
};
constexpr std::uint8_t kA = 0;
constexpr std::uint8_t kB = 1;

// Both ends of one socket.
class Process {
 public:
  Process(const Poller& poller, NetworkRunner& runner, HubState& hub) {
    auto [hubs, own] = Must(MakeSocketPair());
    hubs_fd_ = hubs.get();
    own_fd_ = own.get();
    session_.emplace(std::move(hubs), poller, runner, hub, ClientSession::Identity{});
    pipe_.emplace(std::move(own), poller, kToProcessLimits);
  }

  void Send(Frame frame) { pipe_->Send(std::move(frame)); }
  void Send(ByteView bytes) const {
    send(own_fd_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  }

  // False if neither end had anything to do.
  bool Serve() {
    const bool asked = session_ && IsReadable(hubs_fd_);
    if (asked && !session_->Serve(EPOLLIN | EPOLLOUT)) session_.reset();
    if (ended_ || !IsReadable(own_fd_)) return asked;
    ended_ = !pipe_->Serve(EPOLLIN | EPOLLOUT, [&](Frame frame) { return Hear(std::move(frame)); });
    if (session_) session_->Serve(EPOLLOUT);
    return true;
  }

  int granted() const { return granted_; }

 private:
  bool Hear(Frame frame) {
    const std::optional<ToProcess> message = Decode<ToProcess>(std::move(frame));
    Require(message.has_value(), "the hub sends only valid messages");
    const auto* answer = std::get_if<Answer>(&*message);
    if (answer != nullptr && (!answer->error || Succeeded(Result<void>(*answer->error))))
      ++granted_;
    return true;
  }

  int hubs_fd_ = -1;
  int own_fd_ = -1;
  std::optional<ClientSession> session_;  // Until the hub drops it.
  std::optional<FramedSocket> pipe_;
  bool ended_ = false;
  int granted_ = 0;
};

Frame TakeFrame(ScriptReader& script) {
  Bytes fields = script.TakeBytes();
  const Frame frame{std::move(fields), PacketBuffer(Bytes(script.Take<std::uint16_t>()))};
  if (const std::optional<ToHub> message = Decode<ToHub>(frame)) {
    Require(Encode(*message).fields == frame.fields, "a message has one spelling");
  }
  return frame;
}

void Run(std::string_view input) {
  static const Description description = BuiltinFabric();
  static const Poller poller = Must(Poller::Create());
  NetworkRunner runner(description, nullptr);
  HubState hub;
  std::array<std::optional<Process>, 2> processes;
  const auto pass = [&](Duration span) {
    const auto serve = [](std::optional<Process>& process) { return process && process->Serve(); };
    do {
      runner.TakeTurn()->timer_queue().Advance(std::exchange(span, {}));
    } while (std::ranges::count_if(processes, serve) > 0);
  };

  for (ScriptReader script(input); !script.done(); pass({})) {
    const auto step = script.Choose<Step>();
    std::optional<Process>& process = processes[script.Take<std::uint8_t>() % 2];
    if (!process || step == Step::kRestart) process.emplace(poller, runner, hub);
    if (step == Step::kFrame) process->Send(TakeFrame(script));
    if (step == Step::kBytes) process->Send(script.TakeBytes());
    if (step == Step::kWait) pass(std::chrono::milliseconds(1 << script.Take<std::uint8_t>() % 20));
  }

  Process& next = processes[kA].emplace(poller, runner, hub);
  for (const ToHub& request : {ToHub(Hello{}), ToHub(Attach{}), ToHub(OpenChannel{})}) {
    next.Send(Encode(request));
  }
  pass({});
  Require(next.granted() == 3, "the next process is served");

  for (std::optional<Process>& process : processes) process.reset();
  Settle(runner.TakeTurn()->timer_queue());
  Require(runner.TakeTurn()->TakeCensus() == Census{}, "processes leave nothing behind");
}

std::string Say(std::uint8_t process, std::initializer_list<ToHub> messages) {
  std::string script;
  for (const ToHub& message : messages) {
    const Frame frame = Encode(message);
    script += Script(Step::kFrame, process, frame.fields,
                     static_cast<std::uint16_t>(frame.content.size()));
  }
  return script;
}

// A datagram from a's `port` to b's, and another to a group.
std::string Exchange(const Port& from, const Port& to, std::uint32_t first_qp) {
  const QpName qp{*from.device.index, first_qp};
  const Gid group = *Gid::Parse("ff12:401b:ffff::1");
  const GidEntry& source = from.gids.back();
  const auto send_to = [](std::uint32_t number) {
    return PacketBuffer(ib::Burst{{.destination_qp = number}, Bytes(5000)}.Encode());
  };
  Packet packet{.local = qp,
                .port = from.number,
                .path = {.local_gid = source.gid,
                         .remote_gid = to.gids.back().gid,
                         .local_lid = static_cast<std::uint16_t>(from.lid.value_or(0)),
                         .remote_lid = static_cast<std::uint16_t>(to.lid.value_or(0)),
                         .gid_type = *source.type,
                         .netdev = source.netdev},
                .segment_size = 1024,
                .content = send_to(first_qp)};
  Packet to_group = packet;
  to_group.content = send_to(ib::kMulticastQp);
  to_group.path.remote_gid = group;
  SharedPacket shared{.packet = packet, .size = 5000};
  shared.packet.content = {};
  const Destination destination{from.number, packet.path, first_qp, 1024};
  return Say(kB, {Hello{}, Attach{"b", true}, OpenRings{}, RingsOpened{}, CreateQp{qp.device},
                  SetMembership{qp, to.number, group, true}}) +
         Say(kA, {Hello{}, Attach{"a", true}, OpenRings{}, CreateQp{qp.device},
                  FindRoute{qp, destination}, ReportQp{qp, Probe{destination}}, Finding{}, packet,
                  to_group, shared}) +
         Say(kB, {Return{}, ReportQp{qp, Refusal{1}}, ReportQp{qp, Credit{1}},
                  ReportQp{qp, ProbeAnswer{}}, MemberGone{1},
                  SetFaults{"roce", {.duplicate = 0.5, .reorder = 0.5, .from = "a"}},
                  Change{Change::Kind::kPortDown, "a", from.Name()}, DestroyQp{qp},
                  Change{Change::Kind::kRemoveDevice, "b", to.device.name}, CatchUp{}});
}

std::vector<std::string> Seeds() {
  constexpr std::uint32_t kFirstQp = QpTable::kFirstNumber;
  const Description description = BuiltinFabric();
  const std::vector<Port>& ports = description.hosts.front().host.table.ports;
  std::vector<std::string> seeds;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    const Port& port = ports[i];
    const bool iwarp = port.Has(Cap::kIwCm);
    if (!iwarp)
      seeds.push_back(Exchange(port, description.hosts.back().host.table.ports[i], kFirstQp));

    const QpName qp{*port.device.index, kFirstQp};
    const char* own = iwarp ? "203.0.113.1" : port.Has(Cap::kTechIb) ? "192.0.2.1" : "198.51.100.1";
    for (const Conversation& conversation : ConversationsAt(*IpAddress::Parse(own), kFirstQp)) {
      std::string& seed = seeds.emplace_back(
          Say(kA, {Hello{}, Attach{"a"}, OpenChannel{}, CreateQp{qp.device, iwarp},
                   CreateQp{qp.device, iwarp}, MoveQp{qp, QpState::kInit}}));
      for (const Bytes& request : conversation) {
        seed += Say(kA, {Command{1, 512, request}});
        if (iwarp)
          seed += Say(kA, {Packet{.local = qp, .port = 1, .content = PacketBuffer(Bytes(9))}});
      }
      seed += Say(kA, {CloseChannel{1}});
    }
  }
  return seeds;
}

const bool kRegistered = Register({"sim_socket", Form::kBinary, Run, Seeds});

}  // namespace
}  // namespace portcap::fuzz
