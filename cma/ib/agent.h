#pragma once

#include <rdma/ib_user_verbs.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <variant>

#include "portcap/base/io/timer_queue.h"
#include "portcap/cma/ib/state.h"
#include "portcap/wire/ib/datagram.h"
#include "portcap/wire/ib/messages.h"
#include "portcap/wire/ib/path_record.h"

// The InfiniBand CM of one port. It does no I/O and is not thread-safe. Handlers run only from
// Agent::Receive and from the timer queue, never from inside a call on an id. A handler may call or
// destroy any id, its own included. A refused call has Linux's errno in `os_error`.
namespace portcap::ib {

// Every try of a message went unanswered.
enum class TimedOut { kReq, kRep, kDreq, kLap, kSidrReq };

struct Established {};  // Follows NotifyEstablished, in place of the RTU.
struct TimewaitExit {};

using Event = std::variant<Mra, Rej, Rep, Rtu, Dreq, Drep, Lap, Apr, SidrRep, TimedOut, Established,
                           TimewaitExit>;
using Handler = std::function<void(const Event&)>;

class Id;
struct Connection;
struct AgentState;

// What a listener hears.
struct Request {
  std::unique_ptr<Id> id;  // New, and without a handler. Dropping it refuses the peer.
  std::variant<Req, SidrReq> message;

  // From this side: the REQ's primary path, or the way a SIDR_REQ came. As on Linux, the hop limit
  // is not the REQ's: on RoCE it is the host's own; on InfiniBand, 255 if the REQ came with a
  // global route header and 0 if not.
  PathRecord path;
};
using RequestHandler = std::function<void(Request)>;

// A listener, a connection or a lookup. Destroying it tells the peer whatever its state calls for.
// Must not outlive its agent.
class Id {
 public:
  Id(const Id&) = delete;
  Id& operator=(const Id&) = delete;
  ~Id();

  State state() const;
  LapState lap_state() const;
  void SetHandler(Handler handler);

  // Hears each service whose ID equals this one under the mask. ID 0 with the full mask takes a
  // free ID. Returns the ID; fails with EBUSY if another listener would hear one of the same.
  static constexpr std::uint64_t kFullMask = ~std::uint64_t{0};
  Result<std::uint64_t> Listen(std::uint64_t service_id, std::uint64_t mask, RequestHandler heard);

  // Each fails with EINVAL in the wrong state or with too much data. One that takes a path fails
  // with EINVAL if the port lacks its GID, and with ENOENT if it lacks its pkey. An alternate path
  // starts at this same port, and counts once the peer has accepted it; RoCE ports ignore a LAP.
  Result<void> SendReq(Req req, const PathRecord& path,
                       const std::optional<PathRecord>& alternate = std::nullopt);
  Result<void> SendRep(Rep rep);
  Result<void> SendRtu(Rtu rtu = {});
  Result<void> SendRej(Rej rej);
  Result<void> SendDreq(Dreq dreq = {});
  Result<void> SendDrep(Drep drep = {});
  Result<void> SendLap(Lap lap, const PathRecord& alternate);
  Result<void> SendApr(Apr apr);
  Result<void> SendSidrReq(SidrReq req, const PathRecord& path, Duration timeout, int retries);
  Result<void> SendSidrRep(SidrRep rep);

  // Asks the peer for more time: at once, or only if it repeats its message.
  enum class When { kNow, kOnDuplicate };
  Result<void> SendMra(Mra mra, When when = When::kNow);

  // Data arrived before the RTU. Fails with EISCONN once established.
  Result<void> NotifyEstablished();

  // The QP has moved to the alternate path. As on Linux, this succeeds even if there is none, and
  // the id can then send nothing more.
  Result<void> NotifyMigrated();

  // Forgets a REQ without a word, so that the peer sends it again. As on Linux, a SIDR_REQ is not
  // forgotten: it is still refused when its id goes.
  void Ignore();

  // What to give ibv_modify_qp to reach an ibv_qp_state: INIT, RTR or RTS.
  Result<ib_uverbs_qp_attr> QpAttributes(std::uint32_t qp_state) const;

 private:
  friend struct AgentState;
  explicit Id(Connection& connection) : connection_(connection) {}

  Connection& connection_;
};

class Agent {
 public:
  struct Options {
    std::uint8_t ack_delay = 0;      // The device's, as a time code.
    std::uint64_t seed = 0;          // For communication and transaction ids.
    bool can_flush = false;          // The device has the FLUSH operation, as rxe does.
    std::uint8_t ip_hop_limit = 64;  // Of the host's routes. A RoCE acceptor's path takes it.
  };

  // Destroyed ids that are kept through their timewait. Any more are forgotten at once.
  static constexpr std::size_t kMaxLingering = 1 << 16;

  // `send` must not call back before it returns.
  Agent(TimerQueue& timer_queue, Port port, std::function<void(const Datagram&)> send,
        Options options);
  Agent(const Agent&) = delete;
  Agent& operator=(const Agent&) = delete;
  ~Agent();

  // The port's tables or state have changed.
  void SetPort(Port port);

  std::unique_ptr<Id> CreateId(Handler handler = {});

  // Takes any bytes.
  void Receive(const Datagram& datagram);

  // Live ids, and destroyed ones that are still in timewait.
  std::size_t id_count() const;

 private:
  std::unique_ptr<AgentState> board_;
};

}  // namespace portcap::ib
