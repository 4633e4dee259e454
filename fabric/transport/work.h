#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <vector>

#include "portcap/base/bytes.h"
#include "portcap/wire/ib/path_record.h"

// The work that a QP gives its transport, and what the transport reports of a message that came.
namespace portcap::fabric::transport {

using Sges = std::vector<ibv_sge>;

// `mtu` is an ibv_mtu.
constexpr std::uint32_t BytesIn(unsigned mtu) { return 128U << mtu; }

// What a memory window is to be bound to. Both objects are named by key, since the program may
// destroy them before the request runs.
struct WindowBinding {
  std::uint32_t window_key = 0;
  std::uint32_t region_key = 0;
  std::uint64_t address = 0;
  std::uint64_t length = 0;
  unsigned access = 0;
};

// What a request's source held when it was posted.
struct SourceDigest {
  std::uint64_t hash = 0;
  std::uint64_t placements = 0;  // How often the devices had written to the program's memory.
};

// A send request that has been accepted. It keeps no pointer to the program's structs.
struct SendWqe {
  std::uint64_t id = 0;
  ibv_wr_opcode opcode = IBV_WR_SEND;
  bool signaled = false;
  bool fenced = false;
  bool solicited = false;
  Sges sges;
  std::optional<Bytes> inline_data;
  std::uint32_t length = 0;
  std::optional<std::uint32_t> immediate;  // In this machine's byte order.

  std::uint32_t rkey = 0;  // To use, to invalidate, or to give a window.
  std::uint64_t remote_address = 0;
  std::uint64_t swap_or_add = 0;
  std::uint64_t compare = 0;
  std::uint32_t xrc_srq = 0;
  WindowBinding binding;

  // For a datagram.
  ib::PathRecord path;
  std::uint32_t remote_qp = 0;
  std::uint32_t qkey = 0;

  // For the checks.
  bool had_valid_keys = false;
  std::optional<SourceDigest> digest;  // Until its last byte is first sent.

  // A fault found on this side. It is reported when all earlier work has completed.
  ibv_wc_status status = IBV_WC_SUCCESS;

  bool IsAtomic() const {
    return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
  }
  // Whether it is answered with data, and so counts against the read depths.
  bool Fetches() const { return opcode == IBV_WR_RDMA_READ || IsAtomic(); }
  bool Writes() const {
    return opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM ||
           opcode == IBV_WR_ATOMIC_WRITE;
  }
  // Whether it sends nothing more. Such work waits until all before it has completed.
  bool IsLocal() const {
    return opcode == IBV_WR_BIND_MW || opcode == IBV_WR_LOCAL_INV || status != IBV_WC_SUCCESS;
  }
};

struct Received {
  ibv_wc_opcode opcode = IBV_WC_RECV;
  std::uint32_t length = 0;
  bool solicited = false;
  std::optional<std::uint32_t> immediate;
  std::optional<std::uint32_t> invalidated;
  // For a datagram.
  const ib::PathRecord* path = nullptr;
  std::uint32_t source_qp = 0;
};

}  // namespace portcap::fabric::transport
