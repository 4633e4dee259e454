#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>

#include "portcap/provider/provider.h"

// The control path of verbs. Each slot behaves as the ibv_ function of its name. The data path is
// not here: the inline ibv_post_send and ibv_poll_cq go through ibv_context.ops.
namespace portcap {

struct BaseVerbs {
  static constexpr InterfaceGuid kGuid{{0x6b, 0x1f, 0x52, 0xd4, 0x93, 0x0e, 0x4c, 0x7a, 0xa1, 0x58,
                                        0x2d, 0xc6, 0x47, 0xe9, 0xb0, 0x35}};

  // Takes the provider's `self`. ENODEV for an unknown name.
  ibv_context* (*open_device)(void* self, const char* name) = Unsupported{};
  int (*close_device)(ibv_context*) = Unsupported{};
  int (*query_device)(ibv_context*, ibv_device_attr*) = Unsupported{};
  int (*query_port)(ibv_context*, std::uint8_t port, ibv_port_attr*) = Unsupported{};
  int (*get_async_event)(ibv_context*, ibv_async_event*) = Unsupported{};
  void (*ack_async_event)(ibv_async_event*) = Unsupported{};

  ibv_pd* (*alloc_pd)(ibv_context*) = Unsupported{};
  int (*dealloc_pd)(ibv_pd*) = Unsupported{};

  ibv_mr* (*reg_mr)(ibv_pd*, void* address, std::size_t length, int access) = Unsupported{};
  int (*dereg_mr)(ibv_mr*) = Unsupported{};

  ibv_comp_channel* (*create_comp_channel)(ibv_context*) = Unsupported{};
  int (*destroy_comp_channel)(ibv_comp_channel*) = Unsupported{};

  ibv_cq* (*create_cq)(ibv_context*, int entries, void* user, ibv_comp_channel*,
                       int vector) = Unsupported{};
  int (*destroy_cq)(ibv_cq*) = Unsupported{};
  int (*get_cq_event)(ibv_comp_channel*, ibv_cq** cq, void** user) = Unsupported{};
  void (*ack_cq_events)(ibv_cq*, unsigned count) = Unsupported{};

  ibv_qp* (*create_qp)(ibv_pd*, ibv_qp_init_attr*) = Unsupported{};
  int (*modify_qp)(ibv_qp*, ibv_qp_attr*, int mask) = Unsupported{};
  int (*query_qp)(ibv_qp*, ibv_qp_attr*, int mask, ibv_qp_init_attr*) = Unsupported{};
  int (*destroy_qp)(ibv_qp*) = Unsupported{};
  int (*attach_mcast)(ibv_qp*, const ibv_gid*, std::uint16_t lid) = Unsupported{};
  int (*detach_mcast)(ibv_qp*, const ibv_gid*, std::uint16_t lid) = Unsupported{};

  ibv_srq* (*create_srq)(ibv_pd*, ibv_srq_init_attr*) = Unsupported{};
  int (*modify_srq)(ibv_srq*, ibv_srq_attr*, int mask) = Unsupported{};
  int (*query_srq)(ibv_srq*, ibv_srq_attr*) = Unsupported{};
  int (*destroy_srq)(ibv_srq*) = Unsupported{};

  ibv_ah* (*create_ah)(ibv_pd*, ibv_ah_attr*) = Unsupported{};
  int (*destroy_ah)(ibv_ah*) = Unsupported{};
};

// Enhanced connection establishment. A device without it answers EOPNOTSUPP.
struct EceVerbs {
  static constexpr InterfaceGuid kGuid{{0x3e, 0xa9, 0x64, 0x17, 0xd0, 0x8c, 0x4b, 0x25, 0x97, 0x4f,
                                        0xb1, 0x0a, 0x6e, 0x83, 0xc5, 0x5d}};

  int (*query_ece)(ibv_qp*, ibv_ece*) = Unsupported{};
  int (*set_ece)(ibv_qp*, ibv_ece*) = Unsupported{};
};

// Memory that another driver exports, such as a GPU's. It is released through BaseVerbs.
struct DmabufVerbs {
  static constexpr InterfaceGuid kGuid{{0x91, 0x4d, 0xe2, 0x0b, 0x37, 0xa6, 0x48, 0xc1, 0xb5, 0x1e,
                                        0x6a, 0xf8, 0x03, 0xd7, 0x29, 0x84}};

  ibv_mr* (*reg_dmabuf_mr)(ibv_pd*, std::uint64_t offset, std::size_t length, std::uint64_t iova,
                           int fd, int access) = Unsupported{};
};

// Offered only for a port that has XRC. Its SRQs and QPs are changed and destroyed through
// BaseVerbs.
struct XrcVerbs {
  static constexpr InterfaceGuid kGuid{{0xc2, 0x7d, 0x08, 0x9b, 0x5e, 0x41, 0x4f, 0x16, 0x8a, 0xe3,
                                        0x70, 0x94, 0xd5, 0x2b, 0x6c, 0xf1}};

  ibv_xrcd* (*open_xrcd)(ibv_context*, ibv_xrcd_init_attr*) = Unsupported{};
  int (*close_xrcd)(ibv_xrcd*) = Unsupported{};

  ibv_srq* (*create_srq_ex)(ibv_context*, ibv_srq_init_attr_ex*) = Unsupported{};
  int (*get_srq_num)(ibv_srq*, std::uint32_t* number) = Unsupported{};

  // For both the sending and the receiving QP.
  ibv_qp* (*create_qp_ex)(ibv_context*, ibv_qp_init_attr_ex*) = Unsupported{};
  ibv_qp* (*open_qp)(ibv_context*, ibv_qp_open_attr*) = Unsupported{};
};

}  // namespace portcap
