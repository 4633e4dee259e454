#pragma once

#include <dlfcn.h>
#include <infiniband/verbs.h>

#include "portcap/fabric/simulation/simulation.h"

// libibverbs cannot drive a Simulation's devices. In a program that includes this, the functions
// below serve those devices, and pass any other on. The inline verbs, such as ibv_post_send, need
// no help. Any other verb that would call the driver throws std::logic_error.

#define PORTCAP_HIDDEN(function) \
  reinterpret_cast<decltype(&(function))>(dlsym(RTLD_NEXT, #function))
#define PORTCAP_VERB(context, verb)                         \
  (portcap::fabric::SoftwareVerbsOf(*(context)) != nullptr  \
       ? portcap::fabric::SoftwareVerbsOf(*(context))->verb \
       : PORTCAP_HIDDEN(ibv_##verb))

// NOLINTBEGIN(misc-definitions-in-headers): they are weak, so any number of files may have them.
extern "C" {

[[gnu::weak]] int ibv_query_device(ibv_context* context, ibv_device_attr* device_attr) {
  return PORTCAP_VERB(context, query_device)(context, device_attr);
}
[[gnu::weak]] ibv_pd* ibv_alloc_pd(ibv_context* context) {
  return PORTCAP_VERB(context, alloc_pd)(context);
}
[[gnu::weak]] int ibv_dealloc_pd(ibv_pd* pd) { return PORTCAP_VERB(pd->context, dealloc_pd)(pd); }
[[gnu::weak]] ibv_mr*(ibv_reg_mr)(ibv_pd* pd, void* addr, size_t length, int access) {
  return PORTCAP_VERB(pd->context, reg_mr)(pd, addr, length, access);
}
// The macro ibv_reg_mr comes here unless the compiler is optimizing.
[[gnu::weak]] ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova,
                                       unsigned access) {
  const portcap::BaseVerbs* software = portcap::fabric::SoftwareVerbsOf(*pd->context);
  return software != nullptr && iova == reinterpret_cast<uintptr_t>(addr)
             ? software->reg_mr(pd, addr, length, static_cast<int>(access))
             : PORTCAP_HIDDEN(ibv_reg_mr_iova2)(pd, addr, length, iova, access);
}
[[gnu::weak]] int ibv_dereg_mr(ibv_mr* mr) { return PORTCAP_VERB(mr->context, dereg_mr)(mr); }
[[gnu::weak]] ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return PORTCAP_VERB(context, create_comp_channel)(context);
}
[[gnu::weak]] int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  return PORTCAP_VERB(channel->context, destroy_comp_channel)(channel);
}
[[gnu::weak]] ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context,
                                    ibv_comp_channel* channel, int comp_vector) {
  return PORTCAP_VERB(context, create_cq)(context, cqe, cq_context, channel, comp_vector);
}
[[gnu::weak]] int ibv_destroy_cq(ibv_cq* cq) { return PORTCAP_VERB(cq->context, destroy_cq)(cq); }
[[gnu::weak]] int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  return PORTCAP_VERB(channel->context, get_cq_event)(channel, cq, cq_context);
}
[[gnu::weak]] void ibv_ack_cq_events(ibv_cq* cq, unsigned nevents) {
  return PORTCAP_VERB(cq->context, ack_cq_events)(cq, nevents);
}
[[gnu::weak]] ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  return PORTCAP_VERB(pd->context, create_qp)(pd, qp_init_attr);
}
[[gnu::weak]] int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  return PORTCAP_VERB(qp->context, modify_qp)(qp, attr, attr_mask);
}
[[gnu::weak]] int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask,
                               ibv_qp_init_attr* init_attr) {
  return PORTCAP_VERB(qp->context, query_qp)(qp, attr, attr_mask, init_attr);
}
[[gnu::weak]] int ibv_destroy_qp(ibv_qp* qp) { return PORTCAP_VERB(qp->context, destroy_qp)(qp); }
[[gnu::weak]] ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
  return PORTCAP_VERB(pd->context, create_srq)(pd, srq_init_attr);
}
[[gnu::weak]] int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* srq_attr, int srq_attr_mask) {
  return PORTCAP_VERB(srq->context, modify_srq)(srq, srq_attr, srq_attr_mask);
}
[[gnu::weak]] int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* srq_attr) {
  return PORTCAP_VERB(srq->context, query_srq)(srq, srq_attr);
}
[[gnu::weak]] int ibv_destroy_srq(ibv_srq* srq) {
  return PORTCAP_VERB(srq->context, destroy_srq)(srq);
}
[[gnu::weak]] ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  return PORTCAP_VERB(pd->context, create_ah)(pd, attr);
}
[[gnu::weak]] int ibv_destroy_ah(ibv_ah* ah) { return PORTCAP_VERB(ah->context, destroy_ah)(ah); }

}  // extern "C"
// NOLINTEND(misc-definitions-in-headers)

#undef PORTCAP_VERB
#undef PORTCAP_HIDDEN
