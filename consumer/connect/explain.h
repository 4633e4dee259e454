#pragma once

#include <infiniband/verbs.h>

#include "portcap/addr/address.h"
#include "portcap/base/clock.h"
#include "portcap/base/error.h"
#include "portcap/capabilities/port.h"
#include "portcap/ucma/cm_event.h"

// From each transport's numbers to one vocabulary. A cause ends with the raw status.
namespace portcap {

// Without the stray bytes that some drivers add to the private data.
CmEvent Trimmed(CmEvent event, const Port& port);

Error ExplainEvent(const CmEvent& event, const Port& port, const Endpoint& peer);

// The failure of a command that was to reach `peer`. siw reports this way what others report by an
// event.
Error ExplainCommand(const Error& error, const Port& port, const Endpoint& peer);

// The UNREACHABLE with a positive status, by which a lookup of a datagram socket is refused.
Error ExplainRefusedLookup(const CmEvent& event, const Endpoint& peer);

// After such an event the QP still works. Whether packets still arrive shows in its completions.
bool IsAdvisory(const CmEvent& event);

// The peer left in the middle of a handshake.
Error Withdrawn(const Endpoint& peer);

// Whether the peer's program refused, so that trying again is of no use.
bool IsRefusedByProgram(const Error& error, const std::optional<CmEvent>& event);

Error ExplainCompletion(const ibv_wc& completion, const Endpoint& peer);
Error ExplainProbe(const ibv_wc& completion, const Endpoint& peer);

// iWARP ends a connection over a bad request as it does for a disconnect. These say what else than
// a disconnect it may have been.
struct ClosedStream {
  bool no_receive_posted = false;
  bool unconfirmed_send = false;
  bool unconfirmed_outbound = false;
};
Error ExplainClose(const Endpoint& peer, const ClosedStream& suspects);

// A wait for `what` has timed out.
Error ExplainSilence(std::string_view what, const Endpoint& peer, Duration waited,
                     bool send_is_stalled);

}  // namespace portcap
