#include "portcap/provider/domain.h"

#include <fmt/core.h>

#include <cerrno>

namespace portcap {

template <typename T>
Result<Owned<T>> Domain::Own(T* object, int (*release)(T*), std::string_view action) const {
  if (object != nullptr) return Owned<T>(object, release);
  const int os_error = errno;
  return SystemError(fmt::format("{} {}", action, name_), os_error);
}

Result<std::shared_ptr<Domain>> Domain::Open(const Provider& provider, const Port& port) {
  const Device& device = port.device;
  const auto verbs = provider.Query<BaseVerbs>({device.name.c_str(), port.number});
  if (!verbs) {
    return Error{.code = ErrorCode::kUnsupported,
                 .cause = "the provider does not offer the base verbs interface for " + port.Name(),
                 .remedy = "use a provider that was built for this portcap"};
  }
  std::shared_ptr<Domain> domain(new Domain(*verbs, device.name));
  auto context = domain->Own(verbs->open_device(provider.self, device.name.c_str()),
                             verbs->close_device, "open");
  if (!context && device.why_not_open) {
    return Error{.code = ErrorCode::kUnavailable,
                 .cause = fmt::format("cannot open {}: {}", device.name, *device.why_not_open),
                 .remedy =
                     "give this process the device's node under /dev/infiniband, and its "
                     "libibverbs provider",
                 .os_error = context.error().os_error};
  }
  domain->context_ = PORTCAP_TRY(std::move(context));
  domain->pd_ = PORTCAP_TRY(domain->Own(verbs->alloc_pd(domain->context_.get()), verbs->dealloc_pd,
                                        "allocate a protection domain on"));
  return domain;
}

Result<Owned<ibv_mr>> Domain::Register(std::span<std::byte> memory, int access) const {
  return Own(verbs_.reg_mr(pd_.get(), memory.data(), memory.size(), access), verbs_.dereg_mr,
             "register memory with");
}

Result<Owned<ibv_comp_channel>> Domain::CreateCompletionChannel() const {
  return Own(verbs_.create_comp_channel(context_.get()), verbs_.destroy_comp_channel,
             "create a completion channel on");
}

Result<Owned<ibv_cq>> Domain::CreateCq(int entries, ibv_comp_channel* channel) const {
  return Own(verbs_.create_cq(context_.get(), entries, nullptr, channel, 0), verbs_.destroy_cq,
             "create a completion queue on");
}

Result<Owned<ibv_qp>> Domain::CreateQp(ibv_qp_init_attr attributes) const {
  return Own(verbs_.create_qp(pd_.get(), &attributes), verbs_.destroy_qp, "create a queue pair on");
}

}  // namespace portcap
