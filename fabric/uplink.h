#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <variant>

#include "portcap/addr/host.h"
#include "portcap/fabric/link/shared_memory.h"
#include "portcap/fabric/packet.h"
#include "portcap/fabric/port_options.h"
#include "portcap/fabric/qp_table.h"
#include "portcap/fabric/verbs_options.h"

// What one process's software verbs need of the fabric. The fabric numbers QPs and carries packets
// between them. It reads only their addresses: transport, memory and completions are the process's.
namespace portcap::fabric {

// For one process. Beyond these, calls fail with ENOMEM.
inline constexpr std::size_t kMaxQps = 1 << 18;
inline constexpr std::size_t kMaxAttachments = 1 << 16;  // Of QPs to multicast groups.

// The iWARP CM has moved a QP: to RTS with the agreed depths, to closing (kSqd) if its own side
// disconnects, or to the error state.
struct QpMoved {
  QpState state = QpState::kReset;
  iwarp::ReadDepths depths;
};

// The handshake is over, and the QP may use the stream.
struct StreamOpened {
  iwarp::Handover handover;
  std::uint32_t segment_size = 0;  // TCP's.
};

// An FPDU has a wrong CRC. It has not been delivered whole, and nothing more will be.
struct StreamCorrupt {};

// Back-pressure. A QP stops sending, and an iWARP stream stops delivering, while a window's worth
// of credit is out. The other side returns it as the packets leave its hands.
struct Credit {
  static constexpr std::size_t kWindow = 1 << 20;
  static constexpr std::size_t For(std::size_t content_size) { return content_size + 256; }

  std::uint32_t amount = 0;
};

// Gathers credit, so that it is returned a few times in each window.
class CreditDue {
 public:
  std::optional<Credit> Add(std::size_t content_size) {
    amount_ += Credit::For(content_size);
    if (amount_ < Credit::kWindow / 4) return std::nullopt;
    return Credit{static_cast<std::uint32_t>(std::exchange(amount_, 0))};
  }

 private:
  std::size_t amount_ = 0;
};

// A QP has dropped, NAKed or terminated something that no correct peer would send.
struct Refusal {
  int port = 0;
};

// A process may not run for a long while, so silence does not show a loss. A QP whose time-out has
// passed sends a probe, which no fault touches. It follows the QP's packets to their receiver,
// whose answer follows all that it has sent back. If they lead to no QP, the fabric answers. A QP
// has one probe out at a time.
struct Probe {
  Destination destination;
};
struct Probed {};
struct ProbeAnswer {};  // To the oldest.

// The fabric had no room for a packet to or from this QP, and has dropped it.
struct Overflow {};

// What `rdma resource show qp` lists.
struct QpSummary {
  std::uint8_t type = 0;  // An ibv_qp_type.
  QpState state = QpState::kReset;
  std::uint8_t port = 0;
  std::uint32_t peer = 0;
  std::uint32_t first_send_psn = 0;
};

// From the fabric, and to it.
using QpEvent =
    std::variant<QpMoved, StreamOpened, StreamCorrupt, Credit, Probed, ProbeAnswer, Overflow>;
using QpReport = std::variant<Credit, Refusal, Probe, ProbeAnswer>;

// Thread-safe. Once the fabric has gone, calls fail with ENODEV and packets are lost.
class Uplink {
 public:
  // Called one at a time and in the fabric's order. Each has returned
  // before the process can read a CM event that happened later, so a disconnect never overtakes
  // data. These may make no call that waits for the uplink's thread.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void OnPacket(Packet packet) = 0;

    virtual void OnQpEvent(QpName qp, const QpEvent& event) = 0;

    // A port or a device has changed. If the fabric has gone, the host has no devices left.
    virtual void OnHostChanged(const Host& before, const Host& now) = 0;

    // For one that has rings. The first comes before and after each message from the hub, with the
    // count of those that have been dealt with. After the second, the member's place is reused.
    virtual void OnHubMessages(std::uint32_t /*count*/) {}
    virtual void OnMemberGone(link::MemberId /*member*/) {}
  };

  virtual ~Uplink() = default;

  // Null for none. When this returns, the last listener is not being called.
  virtual void SetListener(Listener* listener) = 0;

  // These never wait.
  virtual std::shared_ptr<const Host> host() const = 0;
  virtual PortOptions OptionsOf(const Port& port) const = 0;
  virtual VerbsOptions verbs_options() const { return {}; }
  virtual void ReportFinding(const Finding& /*finding*/) {}

  // These two are for a process that is shown its host's sysfs and netlink.
  virtual bool has_sysfs() const { return false; }
  virtual void ShowQp(QpName /*qp*/, const QpSummary& /*summary*/) {}

  // From now on other processes may send to this one by rings, so it must serve them for as long as
  // the uplink lasts. Null if there are none. It waits for the uplink's thread.
  virtual std::shared_ptr<const link::Membership> OpenRings() { return nullptr; }

  // For one that has rings, from one thread at a time. It waits only for the fabric, so any lock
  // may be held.
  virtual link::Route FindRoute(QpName /*qp*/, const Destination& /*destination*/) { return {}; }

  // Room for a packet's content, where Send has the least to do with it. Never waits.
  virtual PacketBuffer Allocate(std::size_t size) { return PacketBuffer(size); }

  // On InfiniBand and RoCE it may be lost, repeated or late, as the wire's faults say, and is lost
  // without a word if it leads nowhere. On iWARP it arrives in order, or the connection ends.
  // It is queued without limit, so the caller keeps to its credit.
  virtual void Send(Packet packet) = 0;
  virtual void Report(QpName qp, const QpReport& report) = 0;

  // Returns once all that was sent would outlive the process. The fabric waits for no process, so
  // any lock may be held.
  virtual void Flush() {}

  // These may wait for the uplink's thread, so hold no lock that the listener takes. A failure has
  // an errno in `os_error`.
  virtual Result<QpName> CreateQp(int device, bool iwarp) = 0;
  virtual Result<void> JoinGroup(QpName qp, int port, const Gid& group) = 0;
  virtual Result<void> LeaveGroup(QpName qp, int port, const Gid& group) = 0;

  // These keep their place among packets and CM commands, and never wait. Only an iWARP QP's state
  // is the fabric's affair (QpTable::Move).
  virtual void MoveQp(QpName qp, QpState state) = 0;
  virtual void DestroyQp(QpName qp) = 0;
};

}  // namespace portcap::fabric
