#pragma once

#include <infiniband/verbs.h>

#include "portcap/addr/address.h"
#include "portcap/base/error.h"
#include "portcap/capabilities/port.h"
#include "portcap/ucma/cm_event.h"

// From each transport's numbers to one vocabulary. A cause ends with the raw status.
namespace portcap {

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

Error ExplainCompletion(const ibv_wc& completion, const Endpoint& peer);

}  // namespace portcap
