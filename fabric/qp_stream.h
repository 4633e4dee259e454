#pragma once

#include <cstddef>
#include <functional>

#include "portcap/fabric/data_stream.h"
#include "portcap/fabric/uplink.h"
#include "portcap/wire/iwarp/mpa_crc.h"

namespace portcap::fabric {

// The fabric's part of an iWARP QP's connection: MPA's CRCs, and back-pressure on what comes in.
// The stream is passed to each call, since the CM owns it and may end it at any time.
class QpStream {
 public:
  explicit QpStream(bool crc) : crc_(crc) {}

  void Send(DataStream& stream, PacketBuffer fpdus, Charge charge) const;

  // The part of the bytes that the QP is to get. Not to be called once a CRC has been wrong.
  PacketBuffer Admit(DataStream& stream, const PacketBuffer& bytes);
  bool corrupt() const { return corrupt_; }

  void OnCredit(DataStream& stream, Credit credit);

 private:
  bool crc_;
  iwarp::CrcChecker checker_;
  bool corrupt_ = false;
  std::size_t unreturned_ = 0;
};

}  // namespace portcap::fabric
