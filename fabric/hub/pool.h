#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "portcap/base/fd.h"
#include "portcap/fabric/uplink.h"

namespace portcap::fabric::hub {

// The memory that a hub shares with its processes. It is cut into shelves of slots, and a slot
// holds one packet's content. A process maps only its own shelf for writing, and the hub all, to
// fill in CRCs. Nothing but content lies here and the size is sealed, so whatever a process does to
// it, the hub comes to no harm.
class Pool {
 public:
  static constexpr std::uint32_t kShelves = 32;
  static constexpr std::uint32_t kSlotsOnShelf = 64;
  static constexpr std::uint32_t kSlots = kShelves * kSlotsOnShelf;
  static constexpr std::size_t kSlotSize = Packet::kUsualMaxSize;

  // For the hub, and for a process. Null if the system refuses, which costs only speed.
  static std::shared_ptr<Pool> Create();
  static std::shared_ptr<Pool> Map(const Fd& file);

  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  // For the hub, and not thread-safe. A shelf is taken for as long as `holder` lives.
  int fd() const { return file_.get(); }
  std::optional<std::uint32_t> AssignShelf(std::weak_ptr<const void> holder);

  bool MakeWritable(std::uint32_t shelf) const;

  std::byte* AddressOf(std::uint32_t slot) const { return start_ + slot * kSlotSize; }
  std::optional<std::uint32_t> SlotAt(const std::byte* address) const;  // Empty if it is outside.

 private:
  explicit Pool(std::byte* start) : start_(start) {}

  std::byte* const start_;
  Fd file_;
  std::array<std::weak_ptr<const void>, kShelves> holders_;
};

}  // namespace portcap::fabric::hub
