#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "portcap/fabric/description.h"
#include "portcap/fabric/hub/framed_socket.h"
#include "portcap/fabric/uplink.h"

// What a process and its hub say to each other. Both are on one machine, so numbers go in its byte
// order. Requests are answered in the order in which they were made.
namespace portcap::fabric::hub {

// Raise it with any change to this file or to a layout. Hello and Answer must never change.
inline constexpr std::uint32_t kVersion = 5;

// The first request. The descriptor of the hub's Pool, if it has one, comes with the answer.
struct Hello {
  std::uint32_t version = kVersion;
};

// At most once, and before any request about channels or QPs. Welcome and HostChanged come before
// its answer.
struct Attach {
  std::string host;
  bool shares = false;  // The process has mapped the pool.
};

struct CatchUp {};  // Its answer follows all earlier notifications.

struct OpenChannel {};  // Answered with its handle.

struct CloseChannel {
  std::uint32_t channel = 0;
};

// Answered with `room` bytes of reply.
struct Command {
  static constexpr std::size_t kMaxRequestSize = std::size_t{128} << 10;

  std::uint32_t channel = 0;
  std::uint16_t room = 0;
  Bytes request;
};

// Answered with its number.
struct CreateQp {
  int device = 0;
  bool iwarp = false;
};

struct SetMembership {
  QpName qp;
  int port = 0;
  Gid group;
  bool member = false;
};

struct SetFaults {
  std::string wire;
  Faults faults;
};

// At most once. It is answered with the member's number, and with its lease as the reply. The
// descriptor of the shared memory comes with the answer. From RingsOpened on, others may send
// there.
struct OpenRings {};

// These, a Packet and a Finding get no answer.
struct RingsOpened {};

// The route is written to the member's Control instead.
struct FindRoute {
  QpName qp;
  Destination destination;
};

// From the hub, it says that a process has ended. Sent back, it releases that member's place.
struct MemberGone {
  link::MemberId member = 0;
};

struct MoveQp {
  QpName qp;
  QpState state = QpState::kReset;
};

struct DestroyQp {
  QpName qp;
};

struct ReportQp {
  QpName qp;
  QpReport report;
};

struct ShowQp {
  QpName qp;
  QpSummary summary;
};

// A packet whose content is lent, in a slot of the pool. Either side may send it.
struct SharedPacket {
  Packet packet;
  std::uint32_t slot = 0;
  std::uint32_t size = 0;
};

// Ends one such loan.
struct Return {
  std::uint32_t slot = 0;
};

using ToHub =
    std::variant<Hello, Attach, OpenChannel, CloseChannel, Command, CreateQp, SetMembership, Change,
                 SetFaults, MoveQp, DestroyQp, Packet, CatchUp, SharedPacket, Return, ReportQp,
                 OpenRings, RingsOpened, FindRoute, MemberGone, Finding, ShowQp>;

struct Answer {
  std::optional<Error> error;
  std::uint32_t number = 0;
  Bytes reply;
};

struct Welcome {
  std::map<std::string, PortOptions> port_options;
  VerbsOptions verbs_options;
};

struct HostChanged {
  std::string snapshot;
};

// A channel's queue of events has filled or emptied.
struct Readiness {
  std::uint32_t channel = 0;
  bool ready = false;
};

struct QpNotification {
  QpName qp;
  QpEvent event;
};

// The process's own part of the pool. It gets one at its first large packet, if one is free.
struct Shelf {
  std::uint32_t number = 0;
};

using ToProcess = std::variant<Answer, Welcome, HostChanged, Readiness, QpNotification, Packet,
                               SharedPacket, Return, Shelf, MemberGone>;

// A snapshot can be large.
inline constexpr FrameLimits kToHubLimits{2 * Command::kMaxRequestSize, Packet::kMaxBufferSize};
inline constexpr FrameLimits kToProcessLimits{std::size_t{128} << 20, Packet::kMaxBufferSize, true};

// For ToHub and ToProcess. Decode is empty unless the frame is exactly one valid message.
template <typename Message>
Frame Encode(Message message);
template <typename Message>
std::optional<Message> Decode(Frame frame);

}  // namespace portcap::fabric::hub
