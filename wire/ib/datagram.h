#pragma once

#include "portcap/wire/ib/messages.h"
#include "portcap/wire/ib/path_record.h"
#include "portcap/wire/ib/transport.h"

namespace portcap::ib {

// A MAD and its path, as seen from the port that holds it. `path.pkey` is that port's own entry.
struct Datagram {
  PathRecord path;
  Mad mad;
};

// As a UD send from QP 1 to QP 1.
inline Bytes MadPacket(const Datagram& datagram, std::uint32_t psn) {
  const Headers headers{.service = Service::kUd,
                        .migrated = true,
                        .pkey = datagram.path.pkey.value,
                        .destination_qp = kManagementQp,
                        .psn = psn & kPsnMask,
                        .qkey = kManagementQkey,
                        .source_qp = kManagementQp};
  return Burst{headers, datagram.mad}.Encode();
}

}  // namespace portcap::ib
