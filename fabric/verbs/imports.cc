// ibv_import_*, within one process. An import is the object itself, so there is nothing to
// unimport.

#include <sys/stat.h>

#include "portcap/fabric/verbs/calls.h"
#include "portcap/fabric/verbs/context.h"
#include "portcap/fabric/verbs/memory.h"

namespace portcap::fabric::verbs {
namespace {

bool IsSameFile(int first, int second) {
  struct stat one{};
  struct stat other{};
  return fstat(first, &one) == 0 && fstat(second, &other) == 0 && one.st_dev == other.st_dev &&
         one.st_ino == other.st_ino;
}

template <typename T>
T* FindByHandle(const Owned<T>& objects, std::uint32_t handle) {
  T* found = nullptr;
  objects.ForEach([&](T& object) {
    if (object.handle == handle) found = &object;
  });
  return found != nullptr ? found : Null(ENOENT);
}

}  // namespace

ibv_context* ImportDevice(ibv_device* device, int fd) {
  Adapter& adapter = Adapter::Of(device);
  const Lock lock = adapter.engine.Enter();
  for (Context* open : adapter.contexts) {
    if (!IsSameFile(open->context.cmd_fd, fd)) continue;
    open->imports.emplace_back(fd);
    return &open->context;
  }
  return Null(EOPNOTSUPP);
}

ibv_pd* ImportPd(ibv_context* context, uint32_t handle) {
  Context& owner = Context::Of(context);
  const Lock lock = owner.Enter();
  return FindByHandle(owner.pds, handle);
}

ibv_mr* ImportMr(ibv_pd* pd, uint32_t handle) {
  Context& owner = Context::Of(pd->context);
  const Lock lock = owner.Enter();
  return FindByHandle(owner.mrs, handle);
}

}  // namespace portcap::fabric::verbs
