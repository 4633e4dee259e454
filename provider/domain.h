#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <mutex>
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

// One that stays its lender's.
template <typename T>
Owned<T> CallerOwned(T* object) {
  return {object, [](T*) { return 0; }};
}

// An open device with a protection domain. It must outlive what it makes. Thread-safe.
class Domain {
 public:
  // The domain keeps `provider_owner` for as long as it needs the provider.
  static Result<std::shared_ptr<Domain>> Open(const Provider& provider, const Port& port,
                                              std::shared_ptr<const void> provider_owner = {});

  // Over a PD that stays the caller's. One of another device than the port's is refused.
  static Result<std::shared_ptr<Domain>> Borrow(const Provider& provider, const Port& port,
                                                ibv_pd* pd,
                                                std::shared_ptr<const void> provider_owner);

  // Another PD on the same open device. It keeps `parent`.
  static Result<std::shared_ptr<Domain>> Beside(std::shared_ptr<const Domain> parent);

  // The domain that opened the device, and so keeps no other PD.
  static std::shared_ptr<const Domain> RootOf(const std::shared_ptr<const Domain>& domain) {
    return domain->parent_ ? domain->parent_ : domain;
  }

  // Asked once for each open device. All zeros if it does not answer.
  const ibv_device_attr& attributes() const;

  const BaseVerbs& verbs() const { return device_->verbs; }
  const EceVerbs& ece_verbs() const { return device_->ece_verbs; }
  ibv_pd* pd() const { return pd_.get(); }

  Result<Owned<ibv_mr>> Register(std::span<std::byte> memory, int access) const;
  Result<Owned<ibv_mr>> RegisterDmabuf(int fd, std::uint64_t offset, std::size_t size,
                                       int access) const;  // Its addresses are its offsets.
  Result<Owned<ibv_mw>> AllocateWindow() const;            // Of type 2.
  Result<Owned<ibv_comp_channel>> CreateCompletionChannel() const;
  Result<Owned<ibv_cq>> CreateCq(int entries, ibv_comp_channel* channel) const;
  Result<Owned<ibv_qp>> CreateQp(ibv_qp_init_attr attributes) const;
  Result<Owned<ibv_ah>> CreateAh(ibv_ah_attr address) const;

 private:
  struct OpenDevice {
    std::shared_ptr<const void> provider_owner;
    BaseVerbs verbs;
    EceVerbs ece_verbs;
    DmabufVerbs dmabuf_verbs;
    std::string name;
    Owned<ibv_context> context{nullptr, nullptr};
    std::once_flag queried;
    ibv_device_attr attributes{};
  };

  Domain() = default;

  static Result<std::shared_ptr<Domain>> WithVerbs(const Provider& provider, const Port& port,
                                                   std::shared_ptr<const void> provider_owner);

  // Takes what a verb returned, or its errno.
  template <typename T>
  Result<Owned<T>> Own(T* object, int (*release)(T*), std::string_view action) const;

  Result<void> AllocatePd();

  std::shared_ptr<const Domain> parent_;
  std::shared_ptr<OpenDevice> device_;
  Owned<ibv_pd> pd_{nullptr, nullptr};
};

}  // namespace portcap
