#pragma once

#include <infiniband/verbs.h>

// What libibverbs exports, for the objects of a Driver. Each behaves as the ibv_ function of its
// name, errno included. The inline verbs go through the context's own tables, as on any device.
namespace portcap::fabric::verbs {

__be64 GetDeviceGuid(ibv_device* device);
int GetDeviceIndex(ibv_device* device);
ibv_context* OpenDevice(ibv_device* device);
int CloseDevice(ibv_context* context);

// The first fails unless this process has that device open under a copy of `fd`.
ibv_context* ImportDevice(ibv_device* device, int fd);
ibv_pd* ImportPd(ibv_context* context, uint32_t handle);
ibv_mr* ImportMr(ibv_pd* pd, uint32_t handle);

int QueryDevice(ibv_context* context, ibv_device_attr* attributes);
int QueryPort(ibv_context* context, uint8_t port, ibv_port_attr* attributes);
int QueryPortSpeed(ibv_context* context, uint32_t port, uint64_t* hundreds_of_mbps);
int QueryGid(ibv_context* context, uint8_t port, int index, ibv_gid* gid);
int QueryGidEx(ibv_context* context, uint32_t port, uint32_t index, ibv_gid_entry* entry);
ssize_t QueryGidTable(ibv_context* context, ibv_gid_entry* entries, size_t room);
int QueryPkey(ibv_context* context, uint8_t port, int index, __be16* pkey);
int GetPkeyIndex(ibv_context* context, uint8_t port, __be16 pkey);

int GetAsyncEvent(ibv_context* context, ibv_async_event* event);
void AckAsyncEvent(ibv_async_event* event);

ibv_pd* AllocPd(ibv_context* context);
int DeallocPd(ibv_pd* pd);

ibv_mr* RegMr(ibv_pd* pd, void* address, size_t length, int access);
ibv_mr* RegMrIova(ibv_pd* pd, void* address, size_t length, uint64_t iova, unsigned access);
int ReregMr(ibv_mr* mr, int flags, ibv_pd* pd, void* address, size_t length, int access);
int DeregMr(ibv_mr* mr);

ibv_comp_channel* CreateCompChannel(ibv_context* context);
int DestroyCompChannel(ibv_comp_channel* channel);

ibv_cq* CreateCq(ibv_context* context, int entries, void* user, ibv_comp_channel* channel,
                 int vector);
int ResizeCq(ibv_cq* cq, int entries);
int DestroyCq(ibv_cq* cq);
int GetCqEvent(ibv_comp_channel* channel, ibv_cq** cq, void** user);
void AckCqEvents(ibv_cq* cq, unsigned count);

ibv_srq* CreateSrq(ibv_pd* pd, ibv_srq_init_attr* attributes);
int ModifySrq(ibv_srq* srq, ibv_srq_attr* attributes, int mask);
int QuerySrq(ibv_srq* srq, ibv_srq_attr* attributes);
int DestroySrq(ibv_srq* srq);

ibv_qp* CreateQp(ibv_pd* pd, ibv_qp_init_attr* attributes);
ibv_qp_ex* QpToQpEx(ibv_qp* qp);
int ModifyQp(ibv_qp* qp, ibv_qp_attr* attributes, int mask);
int QueryQp(ibv_qp* qp, ibv_qp_attr* attributes, int mask, ibv_qp_init_attr* initial);
int DestroyQp(ibv_qp* qp);

int QueryEce(ibv_qp* qp, ibv_ece* ece);
int SetEce(ibv_qp* qp, ibv_ece* ece);

ibv_ah* CreateAh(ibv_pd* pd, ibv_ah_attr* attributes);
int InitAhFromWc(ibv_context* context, uint8_t port, ibv_wc* wc, ibv_grh* grh,
                 ibv_ah_attr* attributes);
int DestroyAh(ibv_ah* ah);

int AttachMcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid);
int DetachMcast(ibv_qp* qp, const ibv_gid* gid, uint16_t lid);

}  // namespace portcap::fabric::verbs
