#pragma once

#include <cstddef>

#include "portcap/addr/address.h"
#include "portcap/base/result.h"
#include "portcap/capabilities/port.h"

// What a program asks for, fitted to what a port can do. These answer from the table alone.
namespace portcap {

// RDMA READs in flight, named by direction because initiator depth and responder resources swap
// between the two ends.
struct ReadDepths {
  int outgoing = 16;
  int incoming = 16;

  // Each depth, brought within zero and its ceiling.
  ReadDepths AtMost(ReadDepths ceiling) const;

  bool operator==(const ReadDepths&) const = default;
};

// Within the port's limits, where they are known, and what a handshake can state.
ReadDepths FitReadDepths(const Port& port, ReadDepths wanted);

enum class HandshakeMessage { kRequest, kAccept, kReject };

// Fails, giving the limit, if the message cannot carry `size` bytes of private data.
Result<void> CheckPrivateData(const Port& port, Family family, HandshakeMessage message,
                              std::size_t size);

// The ibv_access_flags that memory needs for an RDMA READ to fill it.
int ReadSinkAccess(const Port& port);

}  // namespace portcap
