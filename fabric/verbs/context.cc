#include "portcap/fabric/verbs/context.h"

#include "portcap/fabric/verbs/address.h"
#include "portcap/fabric/verbs/calls.h"
#include "portcap/fabric/verbs/completion_queue.h"
#include "portcap/fabric/verbs/driver_table.h"
#include "portcap/fabric/verbs/limits.h"
#include "portcap/fabric/verbs/memory.h"
#include "portcap/fabric/verbs/qp_handle.h"
#include "portcap/fabric/verbs/receive_queue.h"
#include "portcap/fabric/verbs/windows.h"
#include "portcap/fabric/verbs/xrc.h"

namespace portcap::fabric::verbs {
namespace {

// The inline verbs give EOPNOTSUPP for every other slot that is left null.
constexpr ibv_context_ops kOps{
    .alloc_mw = AllocMw,
    .bind_mw = BindMw,
    .dealloc_mw = DeallocMw,
    .poll_cq = PollCq,
    .req_notify_cq = ReqNotifyCq,
    .post_srq_recv = PostSrqRecv,
    .post_send = PostSend,
    .post_recv = PostRecv,
};

constexpr verbs_context kExtendedOps{
    .query_port = QueryPortEx,
    .create_cq_ex = CreateCqEx,
    .query_device_ex = QueryDeviceEx,
    .open_qp = OpenQp,
    .create_qp_ex = CreateQpEx,
    .get_srq_num = GetSrqNum,
    .create_srq_ex = CreateSrqEx,
    .open_xrcd = OpenXrcd,
    .close_xrcd = CloseXrcd,
    .sz = sizeof(verbs_context),
};

template <typename Object>
void Acknowledge(Object* object) {
  Context::Of(object->context).events->Acknowledge(object, 1);
}

}  // namespace

Context::Context(Adapter& adapter, std::shared_ptr<EventQueue> events)
    : verbs_context(kExtendedOps),
      driver(adapter.driver.lock()),
      adapter_owner(adapter.shared_from_this()),
      adapter(adapter),
      events(std::move(events)) {
  context = {.device = &adapter,
             .ops = kOps,
             .cmd_fd = this->events->fd(),  // It serves only to name this in an import.
             .async_fd = this->events->fd(),
             .num_comp_vectors = kCompletionVectors,
             .abi_compat = __VERBS_ABI_IS_EXTENDED};  // NOLINT(performance-no-int-to-ptr)
  priv = RefusingDriverTable();
  adapter.contexts.insert(this);
}

Context::~Context() { adapter.contexts.erase(this); }

Lock Context::Enter() {
  Lock lock = EnterKeepingPosts();
  PostDelay& post_delay = adapter.engine.post_delay();
  if (post_delay.holds_any()) post_delay.ReleaseAll();
  return lock;
}

ibv_context* OpenDevice(ibv_device* device) {
  Adapter& adapter = Adapter::Of(device);
  const Lock lock = adapter.engine.Enter();
  if (!adapter.present) return Null(ENODEV);
  auto events = EventQueue::Open();
  if (!events) return Null(events.error().os_error);
  return &(new Context(adapter, *std::move(events)))->context;
}

int CloseDevice(ibv_context* context) {
  const NoCancel no_cancel;
  Context* closing = &Context::Of(context);
  // The lock is the driver's, and this context may be the last to keep the driver.
  const std::shared_ptr<Driver> driver = closing->driver;
  const Lock lock = closing->EnterKeepingPosts();
  if (closing->imports.empty()) {
    delete closing;
  } else {
    closing->imports.pop_back();
  }
  return 0;
}

int GetAsyncEvent(ibv_context* context, ibv_async_event* event) {
  const std::shared_ptr<EventQueue> events = Context::Of(context).events;
  Context::Of(context).adapter.engine.SendAllPosts();
  const auto taken = events->Take();
  if (!taken) return MinusOne(taken.error().os_error);
  *event = *taken;
  return 0;
}

void AckAsyncEvent(ibv_async_event* event) {
  switch (event->event_type) {
    case IBV_EVENT_CQ_ERR:
      return Acknowledge(event->element.cq);
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      return Acknowledge(event->element.srq);
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_SQ_DRAINED:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      return Acknowledge(event->element.qp);
    default:
      return;
  }
}

}  // namespace portcap::fabric::verbs
