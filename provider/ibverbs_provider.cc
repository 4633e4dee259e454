#include "portcap/provider/ibverbs_provider.h"

#include <cerrno>
#include <memory>
#include <string_view>

#include "portcap/base/thread/fork.h"
#include "portcap/provider/interfaces.h"
#include "portcap/provider/registrable_memory.h"

namespace portcap {
namespace {

ibv_context* OpenDevice(void* /*self*/, const char* name) {
  const NoFork no_fork;  // A child would find libibverbs' list of devices locked for good.
  // It is refused once the program has registered memory, and then nothing can be done.
  if (ForkNeedsProtection()) ibv_fork_init();
  ibv_device** devices = ibv_get_device_list(nullptr);
  ibv_context* context = nullptr;
  int os_error = ENODEV;
  for (ibv_device** device = devices; device != nullptr && *device != nullptr; ++device) {
    if (std::string_view(name) != ibv_get_device_name(*device)) continue;
    context = ibv_open_device(*device);
    os_error = errno;
  }
  if (devices != nullptr) ibv_free_device_list(devices);
  errno = os_error;
  return context;
}

constexpr BaseVerbs kBaseVerbs{
    .open_device = OpenDevice,
    .close_device = ibv_close_device,
    .query_device = ibv_query_device,
    .query_port =
        [](ibv_context* context, std::uint8_t port, ibv_port_attr* attributes) {
          return ibv_query_port(context, port, attributes);  // A macro.
        },
    .get_async_event = ibv_get_async_event,
    .ack_async_event = ibv_ack_async_event,
    .alloc_pd = ibv_alloc_pd,
    .dealloc_pd = ibv_dealloc_pd,
    .reg_mr = ibv_reg_mr,
    .dereg_mr = ibv_dereg_mr,
    .create_comp_channel = ibv_create_comp_channel,
    .destroy_comp_channel = ibv_destroy_comp_channel,
    .create_cq = ibv_create_cq,
    .destroy_cq = ibv_destroy_cq,
    .get_cq_event = ibv_get_cq_event,
    .ack_cq_events = ibv_ack_cq_events,
    .create_qp = ibv_create_qp,
    .modify_qp = ibv_modify_qp,
    .query_qp = ibv_query_qp,
    .destroy_qp = ibv_destroy_qp,
    .attach_mcast = ibv_attach_mcast,
    .detach_mcast = ibv_detach_mcast,
    .create_srq = ibv_create_srq,
    .modify_srq = ibv_modify_srq,
    .query_srq = ibv_query_srq,
    .destroy_srq = ibv_destroy_srq,
    .create_ah = ibv_create_ah,
    .destroy_ah = ibv_destroy_ah};

constexpr EceVerbs kEceVerbs{.query_ece = ibv_query_ece, .set_ece = ibv_set_ece};

constexpr DmabufVerbs kDmabufVerbs{.reg_dmabuf_mr = ibv_reg_dmabuf_mr};

constexpr XrcVerbs kXrcVerbs{.open_xrcd = ibv_open_xrcd,
                             .close_xrcd = ibv_close_xrcd,
                             .create_srq_ex = ibv_create_srq_ex,
                             .get_srq_num = ibv_get_srq_num,
                             .create_qp_ex = ibv_create_qp_ex,
                             .open_qp = ibv_open_qp};

// libibverbs tells of XRC only for a whole device.
bool HasXrc(const PortName& port) {
  const std::unique_ptr<ibv_context, int (*)(ibv_context*)> context(
      OpenDevice(nullptr, port.device), ibv_close_device);
  ibv_device_attr device{};
  return context && ibv_query_device(context.get(), &device) == 0 && port.number >= 1 &&
         port.number <= device.phys_port_cnt && (device.device_cap_flags & IBV_DEVICE_XRC) != 0;
}

const void* QueryInterface(void* /*self*/, const InterfaceGuid* guid, const PortName* port) {
  if (*guid == BaseVerbs::kGuid) return &kBaseVerbs;
  if (*guid == EceVerbs::kGuid) return &kEceVerbs;
  if (*guid == DmabufVerbs::kGuid) return &kDmabufVerbs;
  return *guid == XrcVerbs::kGuid && HasXrc(*port) ? &kXrcVerbs : nullptr;
}

}  // namespace

Provider IbverbsProvider() { return {.self = nullptr, .query_interface = QueryInterface}; }

}  // namespace portcap
