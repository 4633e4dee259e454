#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "portcap/cma/timeline.h"
#include "portcap/fabric/lossy_wire.h"
#include "portcap/fabric/traffic.h"
#include "portcap/fabric/uplink.h"

namespace portcap::fabric {

// Who owns which QP, and the way of packets between them. It does no I/O and is not thread-safe. A
// host is known by its place in the description.
class DataPlane {
 public:
  // A process. It must not call back.
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual void OnPacket(Packet packet) = 0;
    virtual void OnQpMoved(QpName qp, QpState state, cma::iwarp::ReadDepths depths) = 0;
    virtual void OnHostChanged(const std::shared_ptr<const Host>& now) = 0;

    // The bytes that it has been given and has yet to take.
    virtual std::size_t backlog() const = 0;
  };

  class Tenant;

  // Datagrams are lost while this many bytes wait for their receiver, or have been held up on the
  // wires since their sender sent them.
  static constexpr std::size_t kMostWaiting = std::size_t{64} << 20;

  DataPlane(cma::Timeline& timeline, const Topology& topology, LossyWires& wires,
            TrafficCounter& traffic)
      : timeline_(timeline), topology_(topology), wires_(wires), traffic_(traffic) {}
  DataPlane(const DataPlane&) = delete;
  DataPlane& operator=(const DataPlane&) = delete;

  // Tells the host's owners. The QPs of a device that has gone are destroyed.
  void SetHost(std::size_t host, std::shared_ptr<const Host> now);

  // A table outlives its device's removal, so the device that returns reuses no number.
  QpTable& TableOf(std::size_t host, const Port& port) { return tables_[{host, port.device.name}]; }

  std::size_t qp_count() const;

  // Null if the host has no such port now.
  const Station* FindStation(std::size_t host, int device, int number) const;

 private:
  // One port's part in a multicast group.
  using Branch = std::pair<Gid, const Station*>;

  struct Qp {
    Tenant* tenant = nullptr;
    QpName name;
    QpTable* table = nullptr;
    bool iwarp = false;
    std::set<Branch> branches;
  };

  struct Site {
    std::shared_ptr<const Host> host;
    std::set<Tenant*> tenants;
    std::map<QpName, Qp*> qps;
  };

  // Null if the host has no such port now. Without a number, any of the device's will do.
  const Port* FindPort(std::size_t host, int device, std::optional<int> number = {}) const;

  void Route(const Qp& sender, const Station& from, Packet packet);
  void Carry(const Qp& sender, const Station& from, const Arrival& arrival, Packet packet);
  void Deliver(TrafficCounter::End sender, const Station& to, Packet packet);
  void HandOver(TrafficCounter::End sender, const Station& to, const Qp& receiver, Packet packet);
  void OnMoved(const Qp& qp, QpState state, cma::iwarp::ReadDepths depths);
  void Prune(const Branch& branch, const Qp& member);

  cma::Timeline& timeline_;
  const Topology& topology_;
  LossyWires& wires_;
  TrafficCounter& traffic_;
  std::map<std::pair<std::size_t, std::string>, QpTable> tables_;  // By host and device name.
  std::map<std::size_t, Site> sites_;
  std::map<Gid, std::map<const Station*, std::set<QpName>>> groups_;
};

// One owner's QPs, which go with it. The calls are those of Uplink, and reach no other owner's QPs.
// Their arguments are not trusted. Must not outlive the plane or the owner.
class DataPlane::Tenant {
 public:
  Tenant(DataPlane& plane, std::size_t host, Owner& owner, JobId job = 0);
  Tenant(const Tenant&) = delete;
  Tenant& operator=(const Tenant&) = delete;
  ~Tenant();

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
  Result<Branch> BranchOf(QpName name, int port, const Gid& group);

  DataPlane& plane_;
  const std::size_t host_;
  Owner& owner_;
  const JobId job_;
  std::map<QpName, Qp> qps_;
  std::shared_ptr<std::size_t> held_up_ = std::make_shared<std::size_t>();  // Bytes on the wires.
  std::shared_ptr<std::size_t> stalled_ = std::make_shared<std::size_t>();  // And in streams.
  std::size_t branch_count_ = 0;
};

}  // namespace portcap::fabric
