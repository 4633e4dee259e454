#pragma once

#include "portcap/wire/ib/messages.h"
#include "portcap/wire/ib/path_record.h"

namespace portcap::ib {

// A MAD and its path, as seen from the port that holds it. `path.pkey` is that port's own entry.
struct Datagram {
  PathRecord path;
  Mad mad;
};

}  // namespace portcap::ib
