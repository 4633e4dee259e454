#include "portcap/provider/domain.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <cerrno>

namespace portcap {

template <typename T>
Result<Owned<T>> Domain::Own(T* object, int (*release)(T*), std::string_view action) const {
  if (object != nullptr) return Owned<T>(object, release);
  const int os_error = errno;
  Error error = SystemError(fmt::format("{} {}", action, device_->name), os_error);
  // Linux gives EPERM for a limit of zero, and ENOMEM for any other that is too low.
  if (rlimit limit{};
      os_error == EPERM && getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur == 0) {
    error.remedy = "raise the locked-memory limit (ulimit -l), which is 0";
  }
  return error;
}

Result<std::shared_ptr<Domain>> Domain::WithVerbs(const Provider& provider, const Port& port,
                                                  std::shared_ptr<const void> provider_owner) {
  const PortName name{port.device.name.c_str(), port.number};
  const auto verbs = provider.Query<BaseVerbs>(name);
  if (!verbs) {
    return Error{.code = ErrorCode::kUnsupported,
                 .cause = "the provider does not offer the base verbs interface for " + port.Name(),
                 .remedy = "use a provider that was built for this portcap"};
  }
  std::shared_ptr<Domain> domain(new Domain);
  domain->device_ = std::make_shared<OpenDevice>();
  OpenDevice& device = *domain->device_;
  device.provider_owner = std::move(provider_owner);
  device.verbs = *verbs;
  device.ece_verbs = provider.Query<EceVerbs>(name).value_or(EceVerbs{});
  device.dmabuf_verbs = provider.Query<DmabufVerbs>(name).value_or(DmabufVerbs{});
  device.name = port.device.name;
  return domain;
}

Result<std::shared_ptr<Domain>> Domain::Borrow(const Provider& provider, const Port& port,
                                               ibv_pd* pd,
                                               std::shared_ptr<const void> provider_owner) {
  const std::string_view lender = pd->context->device->name;
  if (lender != port.device.name) {
    return Error{
        .code = ErrorCode::kInvalidArgument,
        .cause = fmt::format("the PD given is of {}, but the path is over {}", lender, port.Name()),
        .remedy = fmt::format("give a PD of {}, or none", port.device.name)};
  }
  std::shared_ptr<Domain> domain =
      PORTCAP_TRY(WithVerbs(provider, port, std::move(provider_owner)));
  domain->device_->context = CallerOwned(pd->context);
  domain->pd_ = CallerOwned(pd);
  return domain;
}

Result<std::shared_ptr<Domain>> Domain::Open(const Provider& provider, const Port& port,
                                             std::shared_ptr<const void> provider_owner) {
  const Device& device = port.device;
  std::shared_ptr<Domain> domain =
      PORTCAP_TRY(WithVerbs(provider, port, std::move(provider_owner)));
  const BaseVerbs* verbs = &domain->verbs();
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
  domain->device_->context = PORTCAP_TRY(std::move(context));
  PORTCAP_TRY(domain->AllocatePd());
  return domain;
}

Result<std::shared_ptr<Domain>> Domain::Beside(std::shared_ptr<const Domain> parent) {
  std::shared_ptr<Domain> domain(new Domain);
  domain->device_ = parent->device_;
  domain->parent_ = std::move(parent);
  PORTCAP_TRY(domain->AllocatePd());
  return domain;
}

Result<void> Domain::AllocatePd() {
  pd_ = PORTCAP_TRY(Own(verbs().alloc_pd(device_->context.get()), verbs().dealloc_pd,
                        "allocate a protection domain on"));
  return {};
}

Result<Owned<ibv_mr>> Domain::Register(std::span<std::byte> memory, int access) const {
  return Own(verbs().reg_mr(pd_.get(), memory.data(), memory.size(), access), verbs().dereg_mr,
             "register memory with");
}

const ibv_device_attr& Domain::attributes() const {
  std::call_once(device_->queried, [this] {
    if (verbs().query_device(device_->context.get(), &device_->attributes) != 0)
      device_->attributes = {};
  });
  return device_->attributes;
}

Result<Owned<ibv_mr>> Domain::RegisterDmabuf(int fd, std::uint64_t offset, std::size_t size,
                                             int access) const {
  auto region =
      Own(device_->dmabuf_verbs.reg_dmabuf_mr(pd_.get(), offset, size, offset, fd, access),
          verbs().dereg_mr, "register a dma-buf with");
  const int os_error = region ? 0 : region.error().os_error;
  if (os_error != EOPNOTSUPP && os_error != EPROTONOSUPPORT) return region;
  return Error{.code = ErrorCode::kUnsupported,
               .cause = fmt::format("{} cannot register a dma-buf", device_->name),
               .remedy =
                   "use ordinary memory, or a device and kernel that can, such as mlx5 on "
                   "Linux 5.12 or later",
               .os_error = os_error};
}

Result<Owned<ibv_mw>> Domain::AllocateWindow() const {
  return Own(ibv_alloc_mw(pd_.get(), IBV_MW_TYPE_2), ibv_dealloc_mw, "allocate a memory window on");
}

Result<Owned<ibv_comp_channel>> Domain::CreateCompletionChannel() const {
  return Own(verbs().create_comp_channel(device_->context.get()), verbs().destroy_comp_channel,
             "create a completion channel on");
}

Result<Owned<ibv_cq>> Domain::CreateCq(int entries, ibv_comp_channel* channel) const {
  return Own(verbs().create_cq(device_->context.get(), entries, nullptr, channel, 0),
             verbs().destroy_cq, "create a completion queue on");
}

Result<Owned<ibv_qp>> Domain::CreateQp(ibv_qp_init_attr attributes) const {
  return Own(verbs().create_qp(pd_.get(), &attributes), verbs().destroy_qp,
             "create a queue pair on");
}

Result<Owned<ibv_ah>> Domain::CreateAh(ibv_ah_attr address) const {
  return Own(verbs().create_ah(pd_.get(), &address), verbs().destroy_ah,
             "create an address handle on");
}

}  // namespace portcap
