#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "portcap/addr/host_source.h"
#include "portcap/fabric/census.h"
#include "portcap/fabric/description.h"
#include "portcap/fabric/qp_table.h"
#include "portcap/fabric/tap.h"
#include "portcap/ucma/channel.h"

namespace portcap::fabric {

class NetworkRunner;
class Uplink;

// An owned QP of the fabric. Thread-safe.
class Qp {
 public:
  virtual ~Qp() = default;
  virtual std::uint32_t number() const = 0;
  virtual QpState state() const = 0;
  virtual Result<void> MoveTo(QpState state) = 0;
};

// Hosts joined by wires, in one process. Thread-safe. All that it hands out may outlive it, and
// keeps it running. The tap is called with the fabric locked, so it must not call back.
class Fabric {
 public:
  enum class Pace {
    kRealTime,  // A thread of its own keeps up with the real clock.
    kStepped,   // Time moves only in Advance and Settle, so a seed always gives the same run.
  };

  static Result<Fabric> Start(Description description, Pace pace, std::shared_ptr<Tap> tap = {});

  // Each source of channels stands for one process on that host.
  Result<std::shared_ptr<ChannelSource>> ChannelsOf(std::string_view host, bool privileged = false);
  Result<std::shared_ptr<HostSource>> SourceOf(std::string_view host);
  Result<std::unique_ptr<Qp>> CreateQp(std::string_view host, std::string_view port);

  // The same for a process that has software verbs too. Each call on its channels and its host
  // returns only once the uplink's listener has heard all that came before.
  struct HostHandles {
    std::shared_ptr<ChannelSource> channels;
    std::shared_ptr<HostSource> host;
    std::shared_ptr<Uplink> uplink;
  };
  Result<HostHandles> HandlesOn(std::string_view host, bool privileged = false);

  // Of all hosts at one moment, so that none hears first of its peers' going.
  void RemoveDevices();

  Result<void> Apply(const Change& change);
  Result<void> SetFaults(std::string_view wire, const Faults& faults);

  // For a stepped fabric. Packets take no time unless a fault adds some, so Advance({}) delivers
  // all that is on its way, and the answers to it. In real time, these skip ahead.
  void Advance(Duration span);
  bool Step(Duration within = kForever);  // To the next thing that waits. False if there is none.
  void Settle();                          // Until there is none.
  Duration now() const;

  using Census = fabric::Census;
  Census TakeCensus() const;

 private:
  friend class Hub;
  friend class RealNetwork;

  explicit Fabric(std::shared_ptr<NetworkRunner> runner) : runner_(std::move(runner)) {}

  std::shared_ptr<NetworkRunner> runner_;
};

}  // namespace portcap::fabric
