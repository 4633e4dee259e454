#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>

#include "portcap/base/io/timer_queue.h"
#include "portcap/cma/iwarp/negotiation.h"
#include "portcap/cma/iwarp/qp_hook.h"
#include "portcap/cma/iwarp/settings.h"
#include "portcap/cma/iwarp/stream.h"
#include "portcap/wire/iwarp/fpdu.h"
#include "portcap/wire/iwarp/mpa.h"

namespace portcap::iwarp {

inline constexpr Duration kRequestTimeout = std::chrono::seconds(5);
inline constexpr Duration kReplyTimeout = std::chrono::seconds(10);  // And for the RTR message.

// What one side brings to the handshake.
struct Offer {
  std::uint32_t qp_number = 0;
  ReadDepths depths;
  Bytes private_data;
};

struct Event {
  enum class Type {
    kRequest,      // To the passive side.
    kNoRequest,    // To the passive side, in its place: the stream ended or made no sense.
    kEstablished,  // To both sides.
    kFailed,       // After Connect or Accept, in its place.
    kClosed,       // After kEstablished.
  };

  Type type = Type::kClosed;
  int os_error = 0;   // Why, in kNoRequest and kFailed. A reject is ECONNRESET.
  ReadDepths depths;  // This side's: in a request, those that would match the peer's.
  Bytes private_data;
  bool rejected = false;  // In kFailed: the peer's reply said so.
};

// The iWARP CM for one connection. It does no I/O and is not thread-safe. The handler runs only
// from the timer queue, never from inside a call, and may call or destroy the connection. A refused
// call has Linux's errno in `os_error`. Destroying it rejects a request, or closes the stream.
class Connection {
 public:
  using Handler = std::function<void(const Event&)>;
  using Dial = std::function<Result<std::unique_ptr<Stream>>()>;

  Connection(TimerQueue& timer_queue, QpHook find_qp, Settings settings, Handler handler);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  void SetHandler(Handler handler);

  // Dials once the offer has passed its checks, and fails as `dial` does.
  Result<void> Connect(const Offer& offer, const Dial& dial);

  // Only on a new connection.
  void AwaitRequest(std::unique_ptr<Stream> stream);

  // Both fail with ECONNRESET if the peer has gone. An accept that names no QP leaves the request
  // open; one that fails otherwise closes the stream.
  Result<void> Accept(const Offer& offer);
  Result<void> Reject(ByteView private_data);

  // Takes effect when a handshake under way has ended, and does nothing if there is no connection.
  Result<void> Disconnect();

 private:
  enum class State {
    kIdle,
    kAwaitingReply,
    kAwaitingRequest,
    kRequested,
    kAbandoned,  // Requested, by a peer that has since gone.
    kAwaitingRtr,
    kEstablished,
  };

  void Open(std::unique_ptr<Stream> stream, State state, Duration timeout);
  void OnData(ByteView bytes);
  void ReadRequest();
  void ReadReply();
  void ReadRtr();

  Result<void> CheckRequested() const;
  Result<void> ClaimRequest();  // It can be answered once, whether or not that succeeds.
  Result<void> Answer(const Offer& offer, std::unique_ptr<HeldQp> qp);
  Result<void> StartQp(HeldQp& qp);
  void Await(State state, Duration timeout);
  void Establish(Bytes private_data = {});

  void Drain();
  void Abort(Objection objection, Bytes private_data = {});
  void End(int os_error, Bytes private_data = {});  // With the event that the state calls for.
  void HangUp();                                    // With none.
  void Report(Event event);

  TimerQueue& timer_queue_;
  QpHook find_qp_;
  Settings settings_;
  Handler handler_;

  State state_ = State::kIdle;
  bool disconnect_wanted_ = false;
  bool rejected_ = false;
  Frame request_;  // Sent or received.
  Terms terms_;    // Until a reply comes, those wanted.

  std::unique_ptr<HeldQp> qp_;
  std::unique_ptr<Stream> stream_;
  Bytes unread_;
  Timer timeout_;
  std::deque<Timer> reports_;
};

}  // namespace portcap::iwarp
