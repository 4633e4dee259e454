#pragma once

#include <list>
#include <memory>

#include "portcap/cma/id.h"
#include "portcap/cma/iwarp/connection.h"
#include "portcap/cma/site.h"

namespace portcap::cma {

// iWARP listens and dials on a real TCP port, so there the four port spaces are one.
Result<void> CheckTcpBind(const Site& site, const Addressing& ends);

// Brings each incoming request to its listener, as a new id. Listeners are looked up when a request
// comes, so they hear ports that appear later, each through that port's own CM.
class Reception {
 public:
  explicit Reception(Site& site) : site_(site) {}

  void OnIbRequest(Station& station, ib::Request heard);

  bool Listens(const Station& station, const Endpoint& local) const;
  void OnStream(Station& station, const Endpoint& local, const Endpoint& remote,
                std::unique_ptr<iwarp::Stream> stream);

  // Drops the streams that have come to this station and sent no request yet.
  void Close(const Station& station);

  std::size_t waiting() const { return callers_.size(); }

 private:
  struct Caller {
    Station* station;
    Endpoint local;
    Endpoint remote;
    std::unique_ptr<iwarp::Connection> connection;
  };

  Id* FindTcpListener(const Station& station, const Endpoint& local) const;
  void OnIwarpRequest(Caller caller, const iwarp::Event& request);
  static void HandOver(Id& listener, std::unique_ptr<Id> id, Parameters peer);

  Site& site_;
  std::list<Caller> callers_;
};

}  // namespace portcap::cma
