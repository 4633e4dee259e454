#pragma once

// What revision 2 of MPA negotiates (RFC 6581).
namespace portcap::iwarp {

// How many RDMA READs one side may have in flight.
struct ReadDepths {
  int outgoing = 0;  // ORD, or the initiator depth.
  int incoming = 0;  // IRD, or the responder resources.

  bool operator==(const ReadDepths&) const = default;
};

// Kinds of empty message with which the connector, in peer-to-peer mode, is ready to receive.
struct RtrKinds {
  bool send = false;
  bool write = false;
  bool read = false;

  bool operator==(const RtrKinds&) const = default;
};

}  // namespace portcap::iwarp
