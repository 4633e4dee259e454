#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "portcap/fabric/hub/pool.h"
#include "portcap/fabric/hub/protocol.h"

namespace portcap::fabric::hub {

// What one end of a socket has lent of the pool, and has borrowed. A sender lends a slot to the
// hub, the hub lends it to each receiver, and it comes back the same way. Whenever there is no slot
// to be had, the content takes the socket. Thread-safe. A PacketBuffer keeps this alive.
class Loans : public std::enable_shared_from_this<Loans> {
 public:
  // A copy through the socket costs less than the loan of a slot for fewer bytes.
  static constexpr bool Suits(std::size_t size) { return size > 4096 && size <= Pool::kSlotSize; }

  enum class End { kHub, kProcess };

  // `give_back` is called as borrowed content is let go, on any thread, until Close.
  Loans(End end, std::shared_ptr<Pool> pool, std::function<void(Return)> give_back)
      : end_(end), pool_(std::move(pool)), give_back_(std::move(give_back)) {}

  // The other end has gone, and with it its need of what it was lent.
  void Close();

  // For the hub: gives the process a shelf. Empty if it has one, or none is free.
  std::optional<Shelf> Assign();

  // For a process: Allocate takes from the shelf that it has been given.
  void Stock(Shelf shelf);
  PacketBuffer Allocate(std::size_t size);

  // For ToHub and ToProcess.
  template <typename Message>
  Message Lend(Packet packet) {
    const auto size = static_cast<std::uint32_t>(packet.content.size());
    const std::optional<std::uint32_t> slot = Keep(packet.content);
    if (slot) return SharedPacket{std::move(packet), *slot, size};
    return packet;
  }
  void OnReturn(Return returned);

  // Empty if it is not the other end's to lend.
  std::optional<Packet> Borrow(SharedPacket shared);

 private:
  // Takes the content, if it can be lent. If not, leaves it outside the pool.
  std::optional<std::uint32_t> Keep(PacketBuffer& content);

  const End end_;
  const std::shared_ptr<Pool> pool_;

  std::mutex mutex_;  // Guards all below. No content is let go under it.
  std::function<void(Return)> give_back_;
  std::optional<std::uint32_t> shelf_;  // The process's.
  std::vector<std::uint32_t> free_;     // The latest is used first, while it is still in the cache.
  std::multimap<std::uint32_t, PacketBuffer> lent_;  // By slot.
  std::array<std::uint32_t, Pool::kShelves> lent_by_shelf_{};
};

}  // namespace portcap::fabric::hub
