// Every function of libibverbs that takes a device or an object. The real ones would read private
// data that the fabric's objects lack.

#include <infiniband/verbs.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "portcap/fabric/preload/process.h"
#include "portcap/fabric/preload/refusal.h"
#include "portcap/fabric/verbs/calls.h"

// The header hides these functions behind macros.
#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace portcap::fabric::preload {
namespace {

using Devices = std::vector<std::shared_ptr<ibv_device>>;

// An array from malloc, since qperf gives it to `free`. The slot after its null leads to what keeps
// the devices in being.
ibv_device** MakeDeviceList(const Devices& devices) {
  auto** list = static_cast<ibv_device**>(std::calloc(devices.size() + 2, sizeof(ibv_device*)));
  if (list == nullptr) return nullptr;
  std::ranges::transform(devices, list, [](const auto& device) { return device.get(); });
  list[devices.size() + 1] = reinterpret_cast<ibv_device*>(new Devices(devices));
  return list;
}

void FreeDeviceList(ibv_device** list) {
  ibv_device** end = list;
  while (*end != nullptr) ++end;
  delete reinterpret_cast<Devices*>(end[1]);
  std::free(static_cast<void*>(list));
}

}  // namespace
}  // namespace portcap::fabric::preload

using namespace portcap::fabric::preload;
using namespace portcap::fabric::verbs;

extern "C" {

ibv_device** ibv_get_device_list(int* num_devices) {
  if (num_devices != nullptr) *num_devices = 0;
  const Attached* attached = Attach();
  if (attached == nullptr) return nullptr;
  std::ignore = attached->attachment->host_source()->Current();  // Netlink may have been quicker.
  const Devices devices = attached->driver->Devices();
  ibv_device** list = MakeDeviceList(devices);
  if (list != nullptr && num_devices != nullptr) *num_devices = static_cast<int>(devices.size());
  return list;
}

void ibv_free_device_list(ibv_device** list) {
  if (list != nullptr) FreeDeviceList(list);
}

const char* ibv_get_device_name(ibv_device* device) { return device->name; }
__be64 ibv_get_device_guid(ibv_device* device) { return GetDeviceGuid(device); }
int ibv_get_device_index(ibv_device* device) { return GetDeviceIndex(device); }
ibv_context* ibv_open_device(ibv_device* device) { return OpenDevice(device); }
int ibv_close_device(ibv_context* context) { return CloseDevice(context); }

ibv_context* ibv_import_device(int cmd_fd) {
  const Attached* attached = Attach();
  if (attached == nullptr) return nullptr;
  for (const auto& device : attached->driver->Devices()) {
    if (ibv_context* context = ImportDevice(device.get(), cmd_fd)) return context;
  }
  return NoObject();
}

ibv_pd* ibv_import_pd(ibv_context* context, uint32_t pd_handle) {
  return ImportPd(context, pd_handle);
}
ibv_mr* ibv_import_mr(ibv_pd* pd, uint32_t mr_handle) { return ImportMr(pd, mr_handle); }
void ibv_unimport_pd(ibv_pd* /*pd*/) {}
void ibv_unimport_mr(ibv_mr* /*mr*/) {}

// No memory is pinned, so a fork harms none.
int ibv_fork_init() { return 0; }
ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }

int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  return QueryDevice(context, device_attr);
}

// Callers of this symbol, unlike those of the macro, may have the struct of an older header.
int ibv_query_port(ibv_context* context, uint8_t port_num, _compat_ibv_port_attr* port_attr) {
  ibv_port_attr attributes{};
  if (const int os_error = QueryPort(context, port_num, &attributes)) return os_error;
  std::memcpy(port_attr, &attributes, offsetof(ibv_port_attr, port_cap_flags2));
  return 0;
}

int ibv_query_gid(ibv_context* context, uint8_t port_num, int index, ibv_gid* gid) {
  return QueryGid(context, port_num, index, gid);
}

int _ibv_query_gid_ex(ibv_context* context, uint32_t port_num, uint32_t gid_index,
                      ibv_gid_entry* entry, uint32_t flags, size_t entry_size) {
  if (flags != 0 || entry_size < sizeof *entry) return Refused(EINVAL);
  return QueryGidEx(context, port_num, gid_index, entry);
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t max_entries,
                             uint32_t flags, size_t entry_size) {
  if (flags != 0 || entry_size != sizeof *entries) return -Refused(EINVAL);
  return QueryGidTable(context, entries, max_entries);
}

// Private, but ibv_devinfo calls it. The type is 1 for RoCE v2, and otherwise 0.
int ibv_query_gid_type(ibv_context* context, uint8_t port_num, unsigned index, int* type) {
  ibv_gid_entry entry{};
  const int os_error = QueryGidEx(context, port_num, index, &entry);
  if (os_error != 0 && os_error != ENODATA) return FailWith(os_error);
  *type = os_error == 0 && entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 1 : 0;
  return 0;
}

int ibv_query_pkey(ibv_context* context, uint8_t port_num, int index, __be16* pkey) {
  return QueryPkey(context, port_num, index, pkey);
}

int ibv_get_pkey_index(ibv_context* context, uint8_t port_num, __be16 pkey) {
  return GetPkeyIndex(context, port_num, pkey);
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  return GetAsyncEvent(context, event);
}
void ibv_ack_async_event(ibv_async_event* event) { AckAsyncEvent(event); }

ibv_pd* ibv_alloc_pd(ibv_context* context) { return AllocPd(context); }
int ibv_dealloc_pd(ibv_pd* pd) { return DeallocPd(pd); }

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, size_t length, int access) {
  return RegMr(pd, addr, length, access);
}
ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* addr, size_t length, uint64_t iova, int access) {
  return RegMrIova(pd, addr, length, iova, static_cast<unsigned>(access));
}
ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
  return RegMrIova(pd, addr, length, iova, access);
}
int ibv_rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* addr, size_t length, int access) {
  return ReregMr(mr, flags, pd, addr, length, access);
}
int ibv_dereg_mr(ibv_mr* mr) { return DeregMr(mr); }

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return CreateCompChannel(context);
}
int ibv_destroy_comp_channel(ibv_comp_channel* channel) { return DestroyCompChannel(channel); }

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int comp_vector) {
  return CreateCq(context, cqe, cq_context, channel, comp_vector);
}
int ibv_resize_cq(ibv_cq* cq, int cqe) { return ResizeCq(cq, cqe); }
int ibv_destroy_cq(ibv_cq* cq) { return DestroyCq(cq); }
int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  return GetCqEvent(channel, cq, cq_context);
}
void ibv_ack_cq_events(ibv_cq* cq, unsigned nevents) { AckCqEvents(cq, nevents); }

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) { return CreateSrq(pd, attr); }
int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) {
  return ModifySrq(srq, attr, mask);
}
int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* attr) { return QuerySrq(srq, attr); }
int ibv_destroy_srq(ibv_srq* srq) { return DestroySrq(srq); }

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) { return CreateQp(pd, attr); }
ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) { return QpToQpEx(qp); }
int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) { return ModifyQp(qp, attr, mask); }
int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init_attr) {
  return QueryQp(qp, attr, mask, init_attr);
}
int ibv_destroy_qp(ibv_qp* qp) { return DestroyQp(qp); }

// No promise is made of the order in which a message's bytes land.
int ibv_query_qp_data_in_order(ibv_qp*, ibv_wr_opcode, uint32_t) { return 0; }

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) { return CreateAh(pd, attr); }
int ibv_init_ah_from_wc(ibv_context* context, uint8_t port_num, ibv_wc* wc, ibv_grh* grh,
                        ibv_ah_attr* ah_attr) {
  return InitAhFromWc(context, port_num, wc, grh, ah_attr);
}
ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* wc, ibv_grh* grh, uint8_t port_num) {
  ibv_ah_attr attributes{};
  if (InitAhFromWc(pd->context, port_num, wc, grh, &attributes) != 0) return nullptr;
  return CreateAh(pd, &attributes);
}
int ibv_destroy_ah(ibv_ah* ah) { return DestroyAh(ah); }

int ibv_attach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid) {
  return AttachMcast(qp, gid, lid);
}
int ibv_detach_mcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid) {
  return DetachMcast(qp, gid, lid);
}

int ibv_query_ece(ibv_qp* qp, ibv_ece* ece) { return QueryEce(qp, ece); }
int ibv_set_ece(ibv_qp* qp, ibv_ece* ece) { return SetEce(qp, ece); }

// Not supported. docs/verbs.md lists them.
int ibv_resolve_eth_l2_from_gid(ibv_context*, ibv_ah_attr*, uint8_t[ETHERNET_LL_SIZE], uint16_t*) {
  return -Refused();
}
ibv_mr* ibv_reg_dmabuf_mr(ibv_pd*, uint64_t, size_t, uint64_t, int, int) { return NoObject(); }
ibv_context* verbs_open_device(ibv_device*, void*) { return NoObject(); }  // For a vendor's calls.
ibv_dm* ibv_import_dm(ibv_context*, uint32_t) { return NoObject(); }
void ibv_unimport_dm(ibv_dm*) { Refused(); }

}  // extern "C"
