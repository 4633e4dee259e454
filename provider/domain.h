#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "portcap/base/result.h"
#include "portcap/capabilities/port.h"
#include "portcap/provider/interfaces.h"

namespace portcap {

// A verbs object, with the function of its provider that releases it.
template <typename T>
using Owned = std::unique_ptr<T, int (*)(T*)>;

// An open device with a protection domain. It must outlive what it makes. Thread-safe.
class Domain {
 public:
  static Result<std::shared_ptr<Domain>> Open(const Provider& provider, const Port& port);

  const BaseVerbs& verbs() const { return verbs_; }

  Result<Owned<ibv_mr>> Register(std::span<std::byte> memory, int access) const;
  Result<Owned<ibv_comp_channel>> CreateCompletionChannel() const;
  Result<Owned<ibv_cq>> CreateCq(int entries, ibv_comp_channel* channel) const;
  Result<Owned<ibv_qp>> CreateQp(ibv_qp_init_attr attributes) const;

 private:
  Domain(const BaseVerbs& verbs, std::string name) : verbs_(verbs), name_(std::move(name)) {}

  // Takes what a verb returned, or its errno.
  template <typename T>
  Result<Owned<T>> Own(T* object, int (*release)(T*), std::string_view action) const;

  BaseVerbs verbs_;
  std::string name_;
  Owned<ibv_context> context_{nullptr, nullptr};
  Owned<ibv_pd> pd_{nullptr, nullptr};
};

}  // namespace portcap
