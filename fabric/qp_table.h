#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "portcap/base/names.h"
#include "portcap/base/result.h"
#include "portcap/cma/iwarp/qp_hook.h"

namespace portcap::fabric {

// Numbered as ibv_qp_state. iWARP's idle, closing and terminate show as INIT, SQD and SQE.
enum class QpState { kReset, kInit, kRtr, kRts, kSqd, kSqe, kError };

constexpr auto NamesOf(QpState) {
  using enum QpState;
  return std::to_array<Named<QpState>>({{kReset, "reset"},
                                        {kInit, "init"},
                                        {kRtr, "rtr"},
                                        {kRts, "rts"},
                                        {kSqd, "sqd"},
                                        {kSqe, "sqe"},
                                        {kError, "error"}});
}

// The QPs of one device. A number is not reused while its owner or the CM refers to it. Not
// thread-safe. A refused call has Linux's errno in `os_error`.
class QpTable {
 public:
  static constexpr std::uint32_t kFirstNumber = 2;        // 0 and 1 are for management.
  static constexpr std::uint32_t kLastNumber = 0xfffffe;  // The next means multicast.

  QpTable() = default;
  explicit QpTable(std::uint32_t last_number) : last_(last_number) {}
  QpTable(QpTable&&) = default;
  QpTable& operator=(QpTable&&) = default;

  // `on_moved` is told of each move that the CM makes, until the QP is destroyed.
  using Watcher = std::function<void(std::uint32_t number, QpState, iwarp::ReadDepths)>;
  // `on_handover` is told as HeldQp::TakeOver is.
  using Taker = std::function<void(std::uint32_t number, const iwarp::Handover&, ByteView unread)>;
  Result<std::uint32_t> Create(bool iwarp, Watcher on_moved = {}, Taker on_handover = {});

  // Stops the QP's iWARP connection, if it has one.
  void Destroy(std::uint32_t number);

  // Empty if there is no such QP.
  std::optional<QpState> StateOf(std::uint32_t number) const;

  // The connection of an iWARP QP. Null unless it is in RTS.
  iwarp::Stream* StreamOf(std::uint32_t number) const;

  // The owner's ibv_modify_qp. On iWARP only the CM reaches RTS, leaving RTS stops the connection,
  // and a move that means nothing there succeeds and changes nothing, as on siw.
  Result<void> Move(std::uint32_t number, QpState state);

  // For the iWARP CM. Null if there is no such iWARP QP. May outlive the table.
  std::unique_ptr<iwarp::HeldQp> Hold(std::uint32_t number);

  // Numbers are given out from here on, going round.
  void StartAt(std::uint32_t number) { next_ = kFirstNumber + (number % (last_ - kFirstNumber)); }

  // Counts destroyed QPs that are still held.
  std::size_t size() const { return entries_->size(); }

 private:
  class Entry;
  class Held;
  using Entries = std::map<std::uint32_t, std::weak_ptr<Entry>>;

  std::shared_ptr<Entry> Find(std::uint32_t number) const;

  std::uint32_t last_ = kLastNumber;
  std::uint32_t next_ = kFirstNumber;
  std::shared_ptr<Entries> entries_ = std::make_shared<Entries>();  // Each removes itself.
  std::map<std::uint32_t, std::shared_ptr<Entry>> owned_;
};

}  // namespace portcap::fabric
