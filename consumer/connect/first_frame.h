#pragma once

#include <functional>
#include <optional>

#include "portcap/addr/address.h"
#include "portcap/base/clock.h"
#include "portcap/capabilities/port.h"
#include "portcap/consumer/data/queue_pair.h"

// On iWARP the side that accepted must not send before the peer has read the MPA reply, which the
// peer's first frame proves. That frame may be an empty WRITE, which completes nothing.
namespace portcap {

// Whether the library has to wait for it, since the device does not.
bool MustAwaitFirstFrame(const Port& port);

struct AcceptedStream {
  Endpoint local;
  Endpoint peer;
  std::size_t request_data = 0;  // Bytes of private data in the peer's request.
};

// A test that is true once the frame has come, or `limit` has passed: the peer may be a program
// that sends nothing first. It must not be called once `queue_pair` has gone.
std::function<bool()> WatchFirstFrame(const Port& port, const QueuePair& queue_pair,
                                      const AcceptedStream& stream, std::optional<Duration> limit,
                                      const Clock& clock);

}  // namespace portcap
