#pragma once

#include <rdma/rdma_cma.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "portcap/base/clock.h"

// Plain verbs on the built-in fabric. A call that fails ends the process, which frees everything.
namespace portcap::workload {

using Memory = std::span<std::byte>;

inline constexpr Duration kTimeout = std::chrono::seconds(50);

void Require(bool holds, std::string_view what);
Memory MapMemory(std::size_t size);

// What a peer needs to reach a QP, or some memory.
struct QpAddress {
  std::uint32_t number = 0;
  std::uint16_t lid = 0;
  ibv_gid gid{};
};
struct RemoteMemory {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
};

struct Region {
  ibv_sge Sge() const {
    return {reinterpret_cast<std::uintptr_t>(bytes.data()),
            // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it misses that Require exits.
            static_cast<std::uint32_t>(bytes.size()), mr->lkey};
  }
  RemoteMemory Remote() const { return {Sge().addr, mr->rkey}; }
  Region Part(std::size_t offset, std::size_t size) const {
    return {bytes.subspan(offset, size), mr};
  }

  Memory bytes;
  ibv_mr* mr = nullptr;
};

// One port of a host, with one CQ. Its QPs fail at their first retry, so none goes unnoticed.
class Node {
 public:
  // The wire is "ib", "roce" or "iwarp". Even hosts are a, and odd ones b.
  Node(std::string_view wire, std::size_t host, int completions = 4096);

  Region Register(Memory bytes) const;
  Region NewRegion(std::size_t size) const { return Register(MapMemory(size)); }

  // By hand.
  ibv_qp* NewQp(ibv_qp_type type = IBV_QPT_RC) const;
  QpAddress AddressOf(const ibv_qp* qp) const;
  ibv_ah_attr PathTo(const QpAddress& peer) const;
  void Wire(ibv_qp* qp, const QpAddress& peer) const;

  // Through rdma_cm.
  rdma_cm_id* Listen(std::uint16_t port) const;
  ibv_qp* Accept(rdma_cm_id* listener) const;
  ibv_qp* Connect(std::size_t host, std::uint16_t port) const;
  std::pair<ibv_qp*, ibv_qp*> ConnectToItself() const;

  std::optional<ibv_wc> Poll() const;
  ibv_wc Await() const;  // Sleeps on the completion channel.
  void AwaitSuccess() const;

  ibv_pd* pd() const { return pd_; }

 private:
  sockaddr_in AddressOn(std::size_t host, std::uint16_t port) const;
  ibv_qp_init_attr QpOptions(ibv_qp_type type) const;
  void GiveQp(rdma_cm_id* id) const;

  std::string_view wire_;
  std::size_t host_;
  rdma_cm_id* bound_ = nullptr;
  ibv_pd* pd_ = nullptr;
  ibv_cq* cq_ = nullptr;
};

void Post(ibv_qp* qp, ibv_wr_opcode opcode, const Region& local, RemoteMemory remote = {},
          std::uint64_t id = 0);
void PostDatagram(ibv_qp* qp, const Region& local, ibv_ah* path, std::uint32_t to);
void PostReceive(ibv_qp* qp, const Region& local, std::uint64_t id = 0);

}  // namespace portcap::workload
