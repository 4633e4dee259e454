#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <variant>
#include <vector>

#include "portcap/base/io/timer_queue.h"
#include "portcap/fabric/forwarder.h"
#include "portcap/fabric/lossy_wire.h"
#include "portcap/fabric/qp_stream.h"
#include "portcap/fabric/traffic.h"
#include "portcap/fabric/uplink.h"
#include "portcap/wire/ib/datagram.h"

namespace portcap::fabric {

// Who owns which QP, and the way of packets between them. It does no I/O and is not thread-safe. A
// host is known by its place in the description.
class DataPlane {
 public:
  // A process. It must not call back.
  class PacketSink {
   public:
    virtual ~PacketSink() = default;
    virtual void OnPacket(Packet packet) = 0;
    virtual void OnQpEvent(QpName qp, const QpEvent& event) = 0;
    virtual void OnHostChanged(const std::shared_ptr<const Host>& now) = 0;
    virtual void OnRoutesChanged() {}

    // The bytes that it has been given and has yet to take.
    virtual std::size_t backlog() const = 0;
  };

  class QpClient;

  // How packets would arrive, for a sender that takes them to their receiver itself.
  struct DirectRoute {
    PacketSink* receiver = nullptr;
    Packet arrival;  // With no content.
    TrafficCounter::End from;
    TrafficCounter::End to;
  };

  // Packets are lost while this many bytes wait for their receiver.
  static constexpr std::size_t kMaxWaiting = std::size_t{64} << 20;

  // Takes what comes to QP 1 of any port.
  using MadReceiver = std::function<void(const FabricPort& to, const ib::Datagram&)>;

  // The tap may be null.
  DataPlane(TimerQueue& timer_queue, const Topology& topology, LossyWires& wires,
            TrafficCounter& traffic, Tap* tap, MadReceiver on_mad);
  DataPlane(const DataPlane&) = delete;
  DataPlane& operator=(const DataPlane&) = delete;

  Forwarder& forwarder() { return forwarder_; }

  // From QP 1 of that port.
  void SendMad(const FabricPort& from, const ib::Datagram& datagram);

  // Tells the host's owners. The QPs of a device that has gone are destroyed.
  void SetHost(std::size_t host, std::shared_ptr<const Host> now);

  // A table outlives its device's removal, so the device that returns reuses no number.
  QpTable& TableOf(std::size_t host, const Port& port) { return tables_[{host, port.device.name}]; }

  // Tells every owner that its direct routes no longer hold.
  void RevokeRoutes();

  std::size_t qp_count() const;

  // Null if the host has no such port now.
  const FabricPort* FindFabricPort(std::size_t host, int device, int number) const;

 private:
  // One port's part in a multicast group.
  using McastMember = std::pair<Gid, const FabricPort*>;

  using HostQp = std::pair<std::size_t, QpName>;

  struct Qp {
    QpClient* qp_client = nullptr;
    QpName name;
    QpTable* table = nullptr;
    bool iwarp = false;
    std::set<McastMember> mcast_members;
    std::shared_ptr<CreditDue> credit_due = std::make_shared<CreditDue>();
    std::shared_ptr<std::size_t> charged = std::make_shared<std::size_t>();
    std::optional<QpStream> stream;  // From the end of its handshake.
    bool had_stream = false;
    std::optional<HostQp> probed;  // The QP whose answer it awaits.
    bool overflowed = false;       // It has been told so, and has not had a packet or probed since.
    std::vector<HostQp> probers;   // Oldest first. Some may no longer await its answer.
  };

  struct HostQps {
    std::shared_ptr<const Host> host;
    std::set<QpClient*> qp_clients;
    std::map<QpName, Qp*> qps;
  };

  // Null if the host has no such port now. Without a number, any of the device's will do.
  const Port* FindPort(std::size_t host, int device, std::optional<int> number = {}) const;

  // Null if there is none.
  Qp* FindQp(const HostQp& qp) const;
  Qp* FindQp(const FabricPort& at, std::uint32_t number) const;

  void Deliver(const Forwarder::Origin& origin, const FabricPort& to, Packet packet);
  void DeliverMad(const FabricPort& to, const ib::Burst& burst, const Packet& packet);
  void TakeOver(Qp& qp, const iwarp::Handover& handover, ByteView unread);
  void OnStreamBytes(Qp& qp, DataStream& stream, const PacketBuffer& bytes);
  void Prune(const McastMember& member, const Qp& qp);
  void HandOver(const Forwarder::Origin& origin, const FabricPort& to, Qp& receiver,
                const ib::Burst& burst, Packet packet);
  void AnswerProbe(const HostQp& prober, const HostQp& probed) const;

  const Topology& topology_;
  TrafficCounter& traffic_;
  const MadReceiver on_mad_;
  Forwarder forwarder_;
  std::uint32_t mads_sent_ = 0;
  std::shared_ptr<std::size_t> mads_held_up_ = std::make_shared<std::size_t>();
  std::map<std::pair<std::size_t, std::string>, QpTable> tables_;  // By host and device name.
  std::map<std::size_t, HostQps> host_qps_;
  std::map<Gid, std::map<const FabricPort*, std::set<QpName>>> groups_;
};

// One owner's QPs, which go with it. The calls are those of Uplink, and reach no other owner's QPs.
// Their arguments are not trusted. Must not outlive the plane or the owner.
class DataPlane::QpClient {
 public:
  QpClient(DataPlane& plane, std::size_t host, PacketSink& owner, JobId job = 0);
  QpClient(const QpClient&) = delete;
  QpClient& operator=(const QpClient&) = delete;
  ~QpClient();

  Result<QpName> CreateQp(int device, bool iwarp);
  Result<void> JoinGroup(QpName name, int port, const Gid& group);
  Result<void> LeaveGroup(QpName name, int port, const Gid& group);

  // These ignore an unknown QP, since its device may have gone after the owner last heard.
  void MoveQp(QpName name, QpState state);
  void DestroyQp(QpName name);
  void Send(Packet packet);
  void Report(QpName name, const QpReport& report);

  // Otherwise the way says for how long the packets must pass through here.
  std::variant<DirectRoute, link::Route::Way> FindRoute(QpName name,
                                                        const Destination& destination);

 private:
  friend class DataPlane;

  Qp* Find(QpName name);
  // With a null QP if it leads to none.
  std::pair<Qp*, Arrival> Follow(const Qp& qp, const Destination& destination) const;
  void SendProbe(Qp& qp, const Destination& destination);
  Charge ChargeFor(const Qp& qp, std::size_t size);
  Result<McastMember> MemberOf(QpName name, int port, const Gid& group);

  DataPlane& plane_;
  const std::size_t host_;
  PacketSink& owner_;
  const JobId job_;
  std::map<QpName, Qp> qps_;
  std::shared_ptr<std::size_t> held_up_ = std::make_shared<std::size_t>();  // Bytes on the wires.
  std::shared_ptr<std::size_t> charged_ = std::make_shared<std::size_t>();  // Those and in streams.
  std::size_t member_count_ = 0;
};

}  // namespace portcap::fabric
