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

// The peer left in the middle of a handshake.
Error Withdrawn(const Endpoint& peer);

Error ExplainCompletion(const ibv_wc& completion, const Endpoint& peer);

}  // namespace portcap
