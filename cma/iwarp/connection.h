#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "portcap/cma/iwarp/qp_hook.h"
#include "portcap/cma/iwarp/settings.h"
#include "portcap/cma/iwarp/stream.h"
#include "portcap/cma/timeline.h"

namespace portcap::cma::iwarp {

inline constexpr int kDeepestRead = 128;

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
  int os_error = 0;
  ReadDepths depths;  // This side's: in a request, those that would match the peer's.
  Bytes private_data;
};

// The iWARP CM for one connection. It does no I/O and is not thread-safe. The handler runs only
// from the timeline, never from inside a call, and may call or destroy the connection. A refused
// call has Linux's errno in `os_error`. Destroying it rejects a request, or closes the stream.
class Connection {
 public:
  using Handler = std::function<void(const Event&)>;
  using Dial = std::function<Result<std::unique_ptr<Stream>>()>;

  Connection(Timeline& timeline, QpHook find_qp, Settings settings, Handler handler);
  ~Connection();

  void SetHandler(Handler handler);

  // Dials once the offer has passed its checks, and fails as `dial` does.
  Result<void> Connect(const Offer& offer, const Dial& dial);

  void AwaitRequest(std::unique_ptr<Stream> stream);
  Result<void> Accept(const Offer& offer);
  Result<void> Reject(ByteView private_data);

  Result<void> Disconnect();
};

}  // namespace portcap::cma::iwarp
