#include "portcap/cma/handshake.h"

#include <infiniband/verbs.h>

#include <cerrno>

#include "portcap/base/errno_error.h"
#include "portcap/cma/multicast.h"
#include "portcap/cma/route.h"

namespace portcap::cma {

Result<ib_uverbs_qp_attr> InitialQpAttributes(const HostContext& context, Addressing& ends) {
  const Port& port = ends.cm_port->port;
  ib_uverbs_qp_attr attributes{.qp_attr_mask = IBV_QP_STATE | IBV_QP_PORT,
                               .port_num = static_cast<std::uint8_t>(port.number)};
  const bool datagrams = port.Has(Cap::kIbCm) && ends.qp_type == QpType::kUd;
  attributes.qp_attr_mask |= datagrams ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
  if (port.Has(Cap::kIbCm)) {
    const PkeyEntry* entry = FindPkey(port, PkeyOf(ends));
    if (entry == nullptr) return ErrnoError(ENOENT, "the port is not in the id's partition");
    attributes.qp_attr_mask |= IBV_QP_PKEY_INDEX;
    attributes.pkey_index = static_cast<std::uint16_t>(entry->index);
  }
  if (datagrams) {
    PORTCAP_TRY(UseDefaultQkey(context, ends));
    attributes.qkey = ends.qkey;
  }
  return attributes;
}

}  // namespace portcap::cma
