#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "portcap/base/fd.h"
#include "portcap/fabric/link/doorbell.h"
#include "portcap/fabric/link/route.h"

// What a hub's processes share. Only pages that have been touched take memory, and all starts as
// zeros. Apart from the doorbells, each part has one writer, and the others map it read-only.
namespace portcap::fabric::link {

// Parts that are protected or freed alone are multiples of this, so any host's pages fit them.
inline constexpr std::size_t kLargestPage = 64 << 10;

// One packet in a ring. Its content lies here if it fits, and otherwise in a slot of the sender's.
struct Descriptor {
  Address address;
  std::uint32_t fence = 0;
  std::uint32_t size = 0;
  std::uint16_t segment_size = 0;
  std::uint16_t slot = 0;
  std::array<std::byte, 60> content{};
};

// One process's half of a pair. The counts wrap.
struct alignas(kCacheLine) Ring {
  static constexpr std::uint32_t kSize = 64;

  std::atomic<std::uint32_t> produced;  // Of these descriptors.
  std::atomic<std::uint32_t> consumed;  // Of the other half's.
  std::atomic<int> cpu;                 // On which the last was produced.
  alignas(kCacheLine) std::array<Descriptor, kSize> descriptors;
};

struct Counter {
  std::atomic<std::uint64_t> packets;
  std::atomic<std::uint64_t> bytes;
};

// What one process writes.
struct Segment {
  static constexpr std::uint16_t kCounters = 4096;

  // Any receiver may get the common slots. Each also has one of its own, for when receivers that
  // have stopped hold all of those.
  static constexpr std::uint16_t kCommonSlots = 64;
  static constexpr std::uint16_t kOwnSlot = kCommonSlots;
  using Slot = std::array<std::byte, Packet::kUsualMaxSize>;

  struct PerReceiver {
    // Starts the counts anew, and gives the pages back to the system.
    void Reset();

    Ring ring;
    Slot slot;
    std::array<std::byte, 2 * kLargestPage - sizeof(Ring) - sizeof(Slot)> padding;
  };

  Slot& slot(std::uint16_t number, MemberId receiver) {
    return number == kOwnSlot ? receivers[receiver].slot : common_slots[number];
  }

  std::array<Counter, kCounters> counters;
  std::array<Slot, kCommonSlots> common_slots;
  std::array<PerReceiver, kMaxMembers> receivers;
};

// What the hub writes for one process.
struct alignas(kCacheLine) Control {
  std::atomic<std::uint32_t> lease;  // Changes when the place is no longer that process's.
  std::atomic<std::uint32_t> epoch;  // Changes when its routes no longer hold.
  std::atomic<std::uint32_t> answers;
  Route route;  // The last answer.
};

// One mapping of all that.
class SharedMemory {
 public:
  // For the hub, and for one of its processes. Null if the system refuses, which costs only speed.
  static std::unique_ptr<SharedMemory> Create();
  static std::unique_ptr<SharedMemory> Map(const Fd& file, MemberId own);

  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  Control& control(MemberId member) const { return header_->controls[member]; }
  Doorbell& doorbell(MemberId member) const { return header_->doorbells[member]; }
  Segment& segment(MemberId member) const {
    return reinterpret_cast<Segment*>(header_ + 1)[member];
  }

  // For the hub. Clear gives a place's memory back to the system, and is false if it could not.
  int fd() const { return file_.get(); }
  bool Clear(MemberId member) const;

 private:
  struct Header {
    std::array<Control, kMaxMembers> controls;
    std::array<Doorbell, kMaxMembers> doorbells;
  };

  static constexpr std::uint64_t OffsetOf(MemberId member) {
    return sizeof(Header) + (std::uint64_t{member} * sizeof(Segment));
  }
  static std::unique_ptr<SharedMemory> MapWithDoorbells(const Fd& file);

  explicit SharedMemory(Header* header) : header_(header) {}

  Header* const header_;
  Fd file_;
};

// A process's place in it.
class Membership {
 public:
  Membership(std::unique_ptr<SharedMemory> memory, MemberId id, std::uint32_t lease)
      : memory_(std::move(memory)), id_(id), lease_(lease) {}

  const SharedMemory& memory() const { return *memory_; }
  MemberId id() const { return id_; }
  const Control& control() const { return memory_->control(id_); }
  Doorbell& doorbell() const { return memory_->doorbell(id_); }

  // False once the hub has dropped the process, and in a forked child. Another process may then be
  // using the place.
  bool IsHeld() const { return !disowned_ && control().lease == lease_; }
  void Disown() { disowned_ = true; }

 private:
  const std::unique_ptr<SharedMemory> memory_;
  const MemberId id_;
  const std::uint32_t lease_;
  std::atomic<bool> disowned_ = false;
};

}  // namespace portcap::fabric::link
