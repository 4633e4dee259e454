#pragma once

#include <list>
#include <memory>

#include "portcap/cma/host_context.h"
#include "portcap/cma/id.h"
#include "portcap/cma/iwarp/connection.h"

namespace portcap::cma {

// Whether an iWARP port would hear such a listener.
bool UsesTcp(const HostContext& context, const Addressing& ends);

// iWARP listens and dials on a real TCP port, so there the four port spaces are one.
Result<void> CheckTcpBind(const HostContext& context, const Addressing& ends);

// Brings each incoming request to its listener, as a new id. Listeners are looked up when a request
// comes, so they hear ports that appear later, each through that port's own CM.
class RequestDispatcher {
 public:
  explicit RequestDispatcher(HostContext& context) : context_(context) {}

  void OnIbRequest(CmPort& cm_port, ib::Request heard);

  bool Listens(const CmPort& cm_port, const Endpoint& local) const;
  void OnStream(CmPort& cm_port, const Endpoint& local, const Endpoint& remote,
                std::unique_ptr<iwarp::Stream> stream);

  // Drops the streams that have come to this CM port and sent no request yet.
  void Close(const CmPort& cm_port);

  std::size_t waiting() const { return callers_.size(); }

 private:
  struct Caller {
    CmPort* cm_port;
    Endpoint local;
    Endpoint remote;
    std::unique_ptr<iwarp::Connection> connection;
  };

  Id* FindTcpListener(const CmPort& cm_port, const Endpoint& local) const;
  void OnIwarpRequest(Caller caller, const iwarp::Event& request);
  static void HandOver(Id& listener, std::unique_ptr<Id> id, Parameters peer);

  HostContext& context_;
  std::list<Caller> callers_;
};

}  // namespace portcap::cma
