#include "portcap/fabric/hub/loans.h"

namespace portcap::fabric::hub {
namespace {

// So a receiver that has stopped leaves its sender half of the shelf for the others.
constexpr std::uint32_t kMaxLentOfShelf = Pool::kSlotsOnShelf / 2;

}  // namespace

void Loans::Close() {
  decltype(lent_) lent;
  const std::scoped_lock lock(mutex_);
  give_back_ = nullptr;
  free_.clear();
  lent.swap(lent_);
}

std::optional<Shelf> Loans::Assign() {
  const std::scoped_lock lock(mutex_);
  if (shelf_) return std::nullopt;
  shelf_ = pool_->AssignShelf(weak_from_this());
  return shelf_ ? std::optional(Shelf{*shelf_}) : std::nullopt;
}

void Loans::Stock(Shelf shelf) {
  if (!pool_->MakeWritable(shelf.number)) return;
  const std::scoped_lock lock(mutex_);
  shelf_ = shelf.number;
  for (std::uint32_t i = 0; i < Pool::kSlotsOnShelf; ++i) {
    free_.push_back(shelf.number * Pool::kSlotsOnShelf + i);
  }
}

PacketBuffer Loans::Allocate(std::size_t size) {
  if (!Suits(size)) return PacketBuffer(size);
  std::unique_lock lock(mutex_);
  if (free_.empty()) return PacketBuffer(size);
  const std::uint32_t slot = free_.back();
  free_.pop_back();
  lock.unlock();
  const auto release = [self = shared_from_this(), slot](std::byte*) {
    const std::scoped_lock lock(self->mutex_);
    if (self->give_back_) self->free_.push_back(slot);
  };
  return {{pool_->AddressOf(slot), release}, size};
}

std::optional<std::uint32_t> Loans::Keep(PacketBuffer& content) {
  const std::optional<std::uint32_t> slot = pool_->SlotAt(content.data());
  if (!slot) return std::nullopt;
  const std::uint32_t shelf = *slot / Pool::kSlotsOnShelf;
  {
    const std::scoped_lock lock(mutex_);
    const bool allowed =
        end_ == End::kHub ? lent_by_shelf_[shelf] < kMaxLentOfShelf : shelf == shelf_;
    if (give_back_ && allowed && content.data() == pool_->AddressOf(*slot)) {
      ++lent_by_shelf_[shelf];
      lent_.emplace(*slot, std::move(content));
      return slot;
    }
  }
  content = PacketBuffer(ByteView(content));
  return std::nullopt;
}

void Loans::OnReturn(Return returned) {
  decltype(lent_)::node_type loan;
  const std::scoped_lock lock(mutex_);
  loan = lent_.extract(returned.slot);
  if (loan) --lent_by_shelf_[returned.slot / Pool::kSlotsOnShelf];
}

std::optional<Packet> Loans::Borrow(SharedPacket shared) {
  if (shared.slot >= Pool::kSlots || shared.size > Pool::kSlotSize) return std::nullopt;
  if (end_ == End::kHub) {
    const std::scoped_lock lock(mutex_);
    if (shared.slot / Pool::kSlotsOnShelf != shelf_) return std::nullopt;
  }
  const auto release = [self = shared_from_this(), slot = shared.slot](std::byte*) {
    const std::scoped_lock lock(self->mutex_);
    if (self->give_back_) self->give_back_({slot});
  };
  shared.packet.content = {{pool_->AddressOf(shared.slot), release}, shared.size};
  return std::move(shared.packet);
}

}  // namespace portcap::fabric::hub
