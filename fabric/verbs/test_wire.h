#pragma once

#include <array>
#include <functional>
#include <list>
#include <memory>
#include <vector>

#include "portcap/cma/iwarp/connection.h"
#include "portcap/fabric/data_plane.h"
#include "portcap/fabric/description.h"
#include "portcap/fabric/streams.h"
#include "portcap/fabric/verbs/driver.h"

namespace portcap::fabric::verbs {

enum class Fate { kArrives, kLost };

struct WireOptions {
  PortOptions port;
  Faults faults;  // Of every wire.
  std::uint64_t seed = 0;
  Tap* tap = nullptr;
};

// For tests: the built-in fabric's two hosts, with a driver each. It has no thread, and its time
// moves only when the test moves it, so a seed fixes all that happens.
class TestWire {
 public:
  // Sees each single packet of the InfiniBand transport, as it is sent. It must call no verb.
  using Judge = std::function<Fate(int from, const ib::Headers& headers)>;
  static constexpr iwarp::ReadDepths kDepths{4, 4};

  explicit TestWire(const WireOptions& options = {});
  TestWire(const TestWire&) = delete;
  TestWire& operator=(const TestWire&) = delete;
  ~TestWire();

  Driver& driver(int host);
  void SetJudge(Judge judge) { judge_ = std::move(judge); }

  // Delivers all that takes no time.
  void Settle() { timer_queue.Advance({}); }
  // On to the next thing that waits. False if there is none.
  bool Step();

  // As if from the fabric.
  void Inject(int host, const Packet& packet);

  // An iWARP handshake. `a` is host 0's and connects, and `b` is host 1's.
  void ConnectStream(QpName a, QpName b, iwarp::ReadDepths depths = kDepths,
                     const iwarp::Settings& settings = {});
  // Writes past the QP, straight into host 0's end of the last such stream.
  void WriteToStream(ByteView bytes);
  // From now on that host's QPs get no packet.
  void Deafen(int host);

  // Tells the driver only: the wire goes on as it was.
  void Change(int host, const std::function<void(std::vector<Port>&)>& change);

  std::uint64_t refused() const;

  TimerQueue timer_queue;

 private:
  class Side;

  const PortOptions port_options_;
  Judge judge_;
  const Topology& topology_;
  LossyWires wires_;
  Streams streams_;
  TrafficCounter traffic_;
  DataPlane plane_;
  std::list<iwarp::Connection> connections_;
  iwarp::Stream* dialled_ = nullptr;
  std::array<std::shared_ptr<Side>, 2> sides_;
  std::array<std::shared_ptr<Driver>, 2> drivers_;
};

}  // namespace portcap::fabric::verbs
