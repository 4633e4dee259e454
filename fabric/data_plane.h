#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "portcap/base/io/timer_queue.h"
#include "portcap/fabric/lossy_wire.h"
#include "portcap/fabric/traffic.h"
#include "portcap/fabric/uplink.h"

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
    virtual void OnQpMoved(QpName qp, QpState state, iwarp::ReadDepths depths) = 0;
    virtual void OnHostChanged(const std::shared_ptr<const Host>& now) = 0;

    // The bytes that it has been given and has yet to take.
    virtual std::size_t backlog() const = 0;
  };

  class QpClient;

  // Datagrams are lost while this many bytes wait for their receiver, or have been held up on the
  // wires since their sender sent them.
  static constexpr std::size_t kMaxWaiting = std::size_t{64} << 20;

  DataPlane(TimerQueue& timer_queue, const Topology& topology, LossyWires& wires,
            TrafficCounter& traffic)
      : timer_queue_(timer_queue), topology_(topology), wires_(wires), traffic_(traffic) {}
  DataPlane(const DataPlane&) = delete;
  DataPlane& operator=(const DataPlane&) = delete;

  // Tells the host's owners. The QPs of a device that has gone are destroyed.
  void SetHost(std::size_t host, std::shared_ptr<const Host> now);

  // A table outlives its device's removal, so the device that returns reuses no number.
  QpTable& TableOf(std::size_t host, const Port& port) { return tables_[{host, port.device.name}]; }

  std::size_t qp_count() const;

  // Null if the host has no such port now.
  const FabricPort* FindFabricPort(std::size_t host, int device, int number) const;

 private:
  // One port's part in a multicast group.
  using McastMember = std::pair<Gid, const FabricPort*>;

  struct Qp {
    QpClient* qp_client = nullptr;
    QpName name;
    QpTable* table = nullptr;
    bool iwarp = false;
    std::set<McastMember> mcast_members;
  };

  struct HostQps {
    std::shared_ptr<const Host> host;
    std::set<QpClient*> qp_clients;
    std::map<QpName, Qp*> qps;
  };

  // Null if the host has no such port now. Without a number, any of the device's will do.
  const Port* FindPort(std::size_t host, int device, std::optional<int> number = {}) const;

  void Route(const Qp& sender, const FabricPort& from, Packet packet);
  void Carry(const Qp& sender, const FabricPort& from, const Arrival& arrival, Packet packet);
  void Deliver(TrafficCounter::End sender, const FabricPort& to, Packet packet);
  void HandOver(TrafficCounter::End sender, const FabricPort& to, const Qp& receiver,
                Packet packet);
  void OnMoved(const Qp& qp, QpState state, iwarp::ReadDepths depths);
  void Prune(const McastMember& member, const Qp& qp);

  TimerQueue& timer_queue_;
  const Topology& topology_;
  LossyWires& wires_;
  TrafficCounter& traffic_;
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

 private:
  friend class DataPlane;

  Qp* Find(QpName name);
  Result<McastMember> MemberOf(QpName name, int port, const Gid& group);

  DataPlane& plane_;
  const std::size_t host_;
  PacketSink& owner_;
  const JobId job_;
  std::map<QpName, Qp> qps_;
  std::shared_ptr<std::size_t> held_up_ = std::make_shared<std::size_t>();  // Bytes on the wires.
  std::shared_ptr<std::size_t> stalled_ = std::make_shared<std::size_t>();  // And in streams.
  std::size_t member_count_ = 0;
};

}  // namespace portcap::fabric
