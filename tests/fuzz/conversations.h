#pragma once

#include <vector>

#include "portcap/addr/address.h"
#include "portcap/base/bytes.h"

namespace portcap::fuzz {

// Requests for a new channel, each with its header. Both ends of each connection are on it.
using Conversation = std::vector<Bytes>;

// A connection from start to end, a refused one, a datagram service and a multicast group. The QP
// numbers are `qp` and the next.
std::vector<Conversation> ConversationsAt(const Address& own, std::uint32_t qp);

}  // namespace portcap::fuzz
