#pragma once

#include "portcap/addr/address.h"
#include "portcap/base/fd.h"
#include "portcap/base/result.h"
#include "portcap/wire/iwarp/ddp.h"

namespace portcap::matrix {

// An iWARP client on a plain TCP socket, which can send what no driver would, or when none would.
// It asks for no CRCs. Each call blocks, for at most kTimeout.
class MpaPeer {
 public:
  static Result<MpaPeer> SendRequest(const Endpoint& server);

  Result<void> AwaitReply();
  Result<void> Send(const iwarp::Segment& segment) const;

  // Its payload lasts until the next call.
  Result<iwarp::Segment> Receive();

 private:
  explicit MpaPeer(Fd tcp) : tcp_(std::move(tcp)) {}

  Result<void> Write(ByteView bytes) const;
  Result<void> Fill();

  Fd tcp_;
  Bytes unread_;
  Bytes fpdu_;
};

}  // namespace portcap::matrix
