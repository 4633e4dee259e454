#pragma once

#include <infiniband/verbs.h>

#include <memory>

#include "portcap/fabric/verbs/adapter.h"
#include "portcap/fabric/verbs/events.h"
#include "portcap/fabric/verbs/limits.h"

namespace portcap::fabric::verbs {

struct Ah;
struct CompChannel;
class Cq;
struct QpHandle;
class Srq;
struct Xrcd;

// An open device, and all that was made on it.
struct Context : verbs_context, NonCopyable {
  Context(Adapter& adapter, std::shared_ptr<EventQueue> events);
  ~Context();

  static Context& Of(ibv_context* context) {
    return *static_cast<Context*>(verbs_get_ctx(context));
  }

  // A call may show the program what its requests have done, so the first starts those that are
  // held back. The second is for posts, and for the calls that the checks watch.
  Lock Enter();
  Lock EnterKeepingPosts() { return adapter.engine.Enter(); }

  // 0 if one more such object can be made: EIO if the device has gone, and ENOMEM at its limit.
  template <typename T>
  int CheckRoomIn(Owned<T> Context::* objects) const {
    if (!adapter.present) return EIO;
    std::size_t count = 0;
    for (const Context* each : adapter.contexts) count += (each->*objects).size();
    return count < kMaxObjects ? 0 : ENOMEM;
  }

  const std::shared_ptr<Driver> driver;
  const std::shared_ptr<Adapter> adapter_owner;
  Adapter& adapter;
  const std::shared_ptr<EventQueue> events;
  std::vector<Fd> imports;  // Each stands for one more ibv_close_device.

  // Each may use those above it, and so is destroyed before them.
  Owned<Pd> pds;
  Owned<Mr> mrs;
  Owned<Mw> mws;
  Owned<Xrcd> xrcds;
  Owned<CompChannel> channels;
  Owned<Cq> cqs;
  Owned<Ah> ahs;
  Owned<Srq> srqs;
  Owned<QpHandle> qps;
};

}  // namespace portcap::fabric::verbs
