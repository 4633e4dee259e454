#include "portcap/provider/ibverbs_provider.h"

#include <cerrno>
#include <string_view>

namespace portcap {
namespace {

ibv_context* OpenDevice(void* /*self*/, const char* name) {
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

constexpr BaseVerbs kBaseVerbs{.open_device = OpenDevice,
                               .close_device = ibv_close_device,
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
                               .destroy_qp = ibv_destroy_qp};

const void* QueryInterface(void* /*self*/, const InterfaceGuid* guid) {
  return *guid == BaseVerbs::kGuid ? &kBaseVerbs : nullptr;
}

}  // namespace

Provider IbverbsProvider() { return {.self = nullptr, .query_interface = QueryInterface}; }

}  // namespace portcap
