// The functions of rdma-core 65 that Debian's headers lack. They get their names from labels, so
// that a newer header's declarations do not clash with these.

#include <infiniband/verbs.h>
#include <sys/mman.h>

#include <cstdint>
#include <memory>

#include "portcap/fabric/preload/process.h"
#include "portcap/fabric/preload/refusal.h"
#include "portcap/fabric/verbs/calls.h"

namespace portcap::fabric::preload {

// An ibv_buf, which programs do not look into.
struct AllocatedBuffer {
  void* start;
  std::size_t size;

  bool Holds(const void* address, std::size_t length) const {
    const auto offset =
        reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(start);
    return offset <= size && length <= size - offset;
  }
};

// An ibv_mr_init_attr. An older program's is shorter, so only the fields in `mask` may be read.
struct MrInitAttributes {
  static constexpr std::uint64_t kIova = 1;
  static constexpr std::uint64_t kAddress = 2;
  static constexpr std::uint64_t kBuffer = 32;

  std::size_t length;
  int access;
  std::uint64_t mask;
  std::uint64_t iova;
  void* address;
  int fd;
  std::uint64_t fd_offset;
  void* dma_handle;
  const AllocatedBuffer* buffer;
};

int QueryPortSpeed(ibv_context* context, std::uint32_t port,
                   std::uint64_t* speed) asm("ibv_query_port_speed");
int QueryPortSpeed(ibv_context* context, std::uint32_t port, std::uint64_t* speed) {
  return verbs::QueryPortSpeed(context, port, speed);
}

void* AllocBuf(ibv_pd* pd, std::size_t size, AllocatedBuffer** buffer) asm("ibv_alloc_buf");
void* AllocBuf(ibv_pd* /*pd*/, std::size_t size, AllocatedBuffer** buffer) {
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return nullptr;
  *buffer = new AllocatedBuffer{start, size};
  return start;
}

void FreeBuf(AllocatedBuffer* buffer) asm("ibv_free_buf");
void FreeBuf(AllocatedBuffer* buffer) {
  if (const std::unique_ptr<AllocatedBuffer> owned{buffer}) munmap(owned->start, owned->size);
}

ibv_mr* RegBufMr(ibv_pd* pd, const AllocatedBuffer* buffer, void* address, std::size_t length,
                 int access) asm("ibv_reg_buf_mr");
ibv_mr* RegBufMr(ibv_pd* pd, const AllocatedBuffer* buffer, void* address, std::size_t length,
                 int access) {
  if (buffer == nullptr || !buffer->Holds(address, length)) return NoObject(EINVAL);
  return verbs::RegMr(pd, address, length, access);
}

ibv_mr* RegMrEx(ibv_pd* pd, const MrInitAttributes* wanted) asm("ibv_reg_mr_ex");
ibv_mr* RegMrEx(ibv_pd* pd, const MrInitAttributes* wanted) {
  const auto has = [&](std::uint64_t fields) { return (wanted->mask & fields) != 0; };
  if (has(~(wanted->kIova | wanted->kAddress | wanted->kBuffer))) return NoObject();
  if (!has(wanted->kAddress)) return NoObject(EINVAL);
  if (has(wanted->kBuffer) &&
      (wanted->buffer == nullptr || !wanted->buffer->Holds(wanted->address, wanted->length))) {
    return NoObject(EINVAL);
  }
  const std::uint64_t iova =
      has(wanted->kIova) ? wanted->iova : reinterpret_cast<std::uintptr_t>(wanted->address);
  return verbs::RegMrIova(pd, wanted->address, wanted->length, iova,
                          static_cast<unsigned>(wanted->access));
}

// These read none of their arguments, and so declare none. docs/verbs.md lists them.
#define PORTCAP_NOT_SUPPORTED(name, Type, result) \
  Type NotSupported_##name() asm(#name);          \
  Type NotSupported_##name() { return result; }

PORTCAP_NOT_SUPPORTED(ibv_export_buf_dmabuf_fd, int, FailWith(EOPNOTSUPP))
PORTCAP_NOT_SUPPORTED(ibv_dm_export_dmabuf_fd, int, FailWith(EOPNOTSUPP))
PORTCAP_NOT_SUPPORTED(ibv_alloc_dmah, void*, NoObject())
PORTCAP_NOT_SUPPORTED(ibv_dealloc_dmah, int, Refused())
PORTCAP_NOT_SUPPORTED(_ibv_query_comp_cntr_caps, int, Refused())
PORTCAP_NOT_SUPPORTED(ibv_create_comp_cntr, void*, NoObject())
PORTCAP_NOT_SUPPORTED(ibv_destroy_comp_cntr, int, Refused())
PORTCAP_NOT_SUPPORTED(ibv_qp_attach_comp_cntr, int, Refused())
PORTCAP_NOT_SUPPORTED(ibv_inc_comp_cntr, int, Refused())
PORTCAP_NOT_SUPPORTED(ibv_inc_err_comp_cntr, int, Refused())
PORTCAP_NOT_SUPPORTED(ibv_read_comp_cntr, int, Refused())
PORTCAP_NOT_SUPPORTED(ibv_read_err_comp_cntr, int, Refused())
PORTCAP_NOT_SUPPORTED(ibv_set_comp_cntr, int, Refused())
PORTCAP_NOT_SUPPORTED(ibv_set_err_comp_cntr, int, Refused())

#undef PORTCAP_NOT_SUPPORTED

}  // namespace portcap::fabric::preload
