#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <map>
#include <memory>
#include <utility>

#include "portcap/fabric/verbs/batch.h"
#include "portcap/fabric/verbs/qp.h"

namespace portcap::fabric::verbs {

// A program's hold on a QP, which lasts as long as any.
struct QpHandle : ibv_qp_ex, NonCopyable {
  // `given` is as for Qp.
  QpHandle(Context& owner, std::shared_ptr<Qp> held, const ibv_qp_init_attr_ex& given);
  ~QpHandle() { Release(); }

  static QpHandle& Of(ibv_qp* qp) {
    return *static_cast<QpHandle*>(reinterpret_cast<ibv_qp_ex*>(qp));
  }

  // It gets no more events.
  void Release();

  Context& owner;
  const std::shared_ptr<Qp> qp;
  const Use<Xrcd> xrcd;
  const bool has_builders;
  Batch batch;
  std::map<std::pair<Gid, std::uint16_t>, int> groups;  // From GID and LID to the port.
};

// The context's slots.
ibv_qp* CreateQpEx(ibv_context* context, ibv_qp_init_attr_ex* attributes);
ibv_qp* OpenQp(ibv_context* context, ibv_qp_open_attr* attributes);
int PostSend(ibv_qp* qp, ibv_send_wr* list, ibv_send_wr** bad);
int BindMw(ibv_qp* qp, ibv_mw* mw, ibv_mw_bind* bind);
int PostRecv(ibv_qp* qp, ibv_recv_wr* list, ibv_recv_wr** bad);

}  // namespace portcap::fabric::verbs
