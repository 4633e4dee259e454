#pragma once

#include <fmt/core.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "portcap/base/clock.h"

// What the suite's cases are written with. A step that no case is about throws if it fails.
namespace portcap::conformance {

inline constexpr Duration kTimeout = std::chrono::seconds(5);

// For what should not come.
inline constexpr Duration kGlance = std::chrono::milliseconds(50);

inline constexpr int kAllAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                  IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
inline constexpr std::uint32_t kLength = 64;  // Of a message whose length does not matter.
inline constexpr std::uint32_t kQkey = 0x1234;
inline constexpr std::uint32_t kImmediate = 0xc0ffee;

template <typename T>
using Owned = std::unique_ptr<T, std::function<void(T*)>>;

// "ok", "EINVAL" or "-EINVAL".
std::string ErrnoName(int error);
std::string_view StateName(ibv_qp_state state);
void Need(int error, std::string_view step);
// Counts its naps, not the clock, so a machine that stalls does not use up the limit.
template <typename Condition>
bool Eventually(Duration limit, Condition condition) {
  constexpr Duration kNap = std::chrono::milliseconds(1);
  for (; !condition(); limit -= kNap) {
    if (limit < kNap) return false;
    std::this_thread::sleep_for(kNap);
  }
  return true;
}

template <typename T, typename R>
Owned<T> Own(T* made, R (*release)(T*), std::string_view step) {
  if (made == nullptr) Need(errno != 0 ? errno : EIO, step);
  return {made, release};
}

// The port that has the address under test.
class Site {
 public:
  explicit Site(const char* text);

  sockaddr_storage address{};
  ibv_context* context = nullptr;
  bool iwarp = false;

  // From the port to itself. Unset on iWARP.
  ibv_ah_attr self{};
  ibv_ah_attr link_local{};

 private:
  Owned<rdma_cm_id> id_;  // Keeps the context open.
};

// Part of a registered region.
struct Range {
  std::uint64_t address;
  std::uint32_t length;
  std::uint32_t lkey;
  std::uint32_t rkey;
};
using Ranges = std::vector<Range>;

struct Work {
  ibv_wr_opcode opcode;
  Ranges local;
  Range remote{};
  unsigned flags = IBV_SEND_SIGNALED;
  std::uint64_t operand = 0;
  std::uint64_t swap = 0;
  std::uint32_t qkey = kQkey;
  std::uint32_t key = 0;  // To invalidate, or to give this window:
  ibv_mw* window = nullptr;
  ibv_mw_bind_info binding{};
};

// One end of a connection, with a protection domain of its own. A case may change the first group
// of members until they are used.
struct Side {
  Side(const Site& site, char name);

  void Create(rdma_cm_id* through = nullptr);
  ibv_qp_init_attr_ex QpRequest() const;

  Range At(std::size_t offset = 0, std::uint32_t length = kLength);
  Range Scratch(std::uint32_t length) const;
  Range WithAccess(int access);  // At(), through another region.

  // The attributes that the move requires.
  int MaskFor(ibv_qp_state to) const;
  int Move(ibv_qp_state to, int mask);
  int Move(ibv_qp_state to) { return Move(to, MaskFor(to)); }
  void ResetAndRaise(ibv_qp_state to);
  ibv_qp_attr Query() const;

  ibv_qp_type type = IBV_QPT_RC;
  ibv_qp_cap capacity{16, 16, 4, 4, kLength};
  int cq_entries = 256;
  bool signals_all = false;
  bool shares_receives = false;
  std::uint64_t send_ops = 0;  // Any of them makes the QP and the CQ extended ones.
  std::size_t memory_size = 16384;
  std::uint32_t remote_srq = 0;  // For XRC.
  ibv_qp_attr attributes;

  const Site& site;
  char name;
  std::uint64_t last_id = 0;
  std::vector<std::uint8_t> original;  // No byte of it is found in the other side's.
  std::vector<std::uint8_t> memory;
  alignas(ibv_grh) std::array<std::uint8_t, sizeof(ibv_grh)> scratch{};  // Is not reported.

  Owned<rdma_cm_id> id;
  Owned<ibv_pd> pd;
  Owned<ibv_mr> scratch_region;
  std::vector<Owned<ibv_mr>> regions;
  Owned<ibv_comp_channel> channel;
  Owned<ibv_cq> cq;
  ibv_cq_ex* extended_cq = nullptr;
  Owned<ibv_srq> srq;
  Owned<ibv_ah> ah;
  Owned<ibv_qp> qp;
};

// Two sides on one port, and the notes that make up a case's line. Side a makes the requests.
class Bench {
  Owned<rdma_event_channel> cm_events_;  // Outlives the sides' ids.

 public:
  explicit Bench(const Site& site) : site(site), a(site, 'a'), b(site, 'b') {}

  // By hand, or through rdma_cm on iWARP.
  void Connect();
  void ConnectThroughCm();
  // The two halves of connecting by hand, for a case that spoils an attribute in between.
  void Introduce();
  void Raise();

  // These number the requests, and note a refusal. They return how many were taken.
  std::size_t Post(Side& side, const std::vector<Work>& works);
  std::size_t Receive(Side& side, const std::vector<Ranges>& receives);
  void Receive(std::size_t count = 1);  // On b, end to end.

  // Posts on a with an RDMA READ behind, and waits for that. Once it completes, all that the work
  // causes has happened, so there is no need to wait for what might not come.
  void Run(std::vector<Work> works);

  void Await(Side& side, std::size_t count = 1, Duration limit = kTimeout);
  void AwaitEvent(Duration limit = kTimeout);
  rdma_cm_id* AwaitCm(rdma_cm_event_type type);
  void AwaitFailure(const Side& side, Duration limit = kTimeout);

  template <typename... Arguments>
  void Note(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    notes_.push_back(fmt::format(format, std::forward<Arguments>(arguments)...));
  }
  void NoteCall(std::string_view call, int error) { Note("{} {}", call, ErrnoName(error)); }
  template <typename T>
  void NoteMade(std::string_view what, T* made, int (*release)(T*)) {
    NoteCall(what, made == nullptr ? errno : release(made));
  }

  // Notes what is left: completions, changed memory, states other than RTS, and async events.
  void NoteAftermath();
  const std::vector<std::string>& notes() const { return notes_; }

  const Site& site;
  Side a;
  Side b;
  ibv_wc last{};  // The latest completion.
  bool aftermath_matters = true;

 private:
  bool Poll(Side& side, Duration limit);
  void NoteLast(const Side& side);
  void NoteChanges(const Side& side, const Side& source);
  std::string TakeEvent(Duration limit) const;

  std::vector<std::string> notes_;
};

enum class Scope { kAll, kIbTransport, kIwarp };

struct Case {
  std::string name;
  Scope scope;
  std::function<void(Bench&)> run;
};

class Cases {
 public:
  void Add(std::string name, Scope scope, std::function<void(Bench&)> run) {
    all_.push_back({std::move(name), scope, std::move(run)});
  }
  std::span<const Case> all() const { return all_; }

 private:
  std::vector<Case> all_;
};

void AddTransferCases(Cases& cases);
void AddKeyCases(Cases& cases);

}  // namespace portcap::conformance
