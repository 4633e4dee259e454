#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstdint>

namespace portcap {

// Names one version of one interface. An interface never changes; a new version has a new GUID.
struct InterfaceGuid {
  std::array<std::uint8_t, 16> bytes;

  bool operator==(const InterfaceGuid&) const = default;
};

// A source of verbs objects, with C's layout and calling convention. `self` and the interfaces must
// outlive every object made through them. Thread-safe.
struct Provider {
  void* self;
  // Null for a GUID that the provider does not know.
  const void* (*query_interface)(void* self, const InterfaceGuid* guid);

  template <typename Interface>
  const Interface* Query() const {
    if (query_interface == nullptr) return nullptr;
    return static_cast<const Interface*>(query_interface(self, &Interface::kGuid));
  }
};

// The control path of a reliable connection. Each slot behaves as the ibv_ function of its name.
// The data path is not here: the inline ibv_post_send and ibv_poll_cq go through ibv_context.ops.
struct BaseVerbs {
  static constexpr InterfaceGuid kGuid{{0x6b, 0x1f, 0x52, 0xd4, 0x93, 0x0e, 0x4c, 0x7a, 0xa1, 0x58,
                                        0x2d, 0xc6, 0x47, 0xe9, 0xb0, 0x35}};

  ibv_context* (*open_device)(void* self, const char* name);  // ENODEV for an unknown name.
  int (*close_device)(ibv_context*);

  ibv_pd* (*alloc_pd)(ibv_context*);
  int (*dealloc_pd)(ibv_pd*);

  ibv_mr* (*reg_mr)(ibv_pd*, void* address, std::size_t length, int access);
  int (*dereg_mr)(ibv_mr*);

  ibv_comp_channel* (*create_comp_channel)(ibv_context*);
  int (*destroy_comp_channel)(ibv_comp_channel*);

  ibv_cq* (*create_cq)(ibv_context*, int entries, void* user, ibv_comp_channel*, int vector);
  int (*destroy_cq)(ibv_cq*);
  int (*get_cq_event)(ibv_comp_channel*, ibv_cq** cq, void** user);
  void (*ack_cq_events)(ibv_cq*, unsigned count);

  ibv_qp* (*create_qp)(ibv_pd*, ibv_qp_init_attr*);
  int (*modify_qp)(ibv_qp*, ibv_qp_attr*, int mask);
  int (*destroy_qp)(ibv_qp*);
};

}  // namespace portcap
