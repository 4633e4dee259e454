#pragma once

#include "portcap/fabric/verbs/qp.h"

// The UD transport, which keeps no state between packets.
namespace portcap::fabric::verbs {

// Sends and completes the queue's work. False if it stopped after one that failed.
bool SendDatagrams(Qp& qp, SendQueue& queue);

// Drops what has the wrong qkey, or finds no receive.
void ReceiveDatagram(Qp& qp, const Packet& packet, const Frame& frame);

}  // namespace portcap::fabric::verbs
