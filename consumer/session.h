#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "portcap/addr/address.h"
#include "portcap/base/wait.h"
#include "portcap/consumer/work_request.h"

namespace portcap {

namespace messaging {
struct SessionHandle;
}

// What the peer sent. It owns its bytes, and copies share them.
class Message {
 public:
  Message() = default;
  Message(std::shared_ptr<const std::byte> data, std::size_t size)
      : data_(std::move(data)), size_(size) {}

  ByteView bytes() const { return {data_.get(), size_}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data_.get()), size_}; }

 private:
  std::shared_ptr<const std::byte> data_;
  std::size_t size_ = 0;
};

// Names memory that one end of a session has exposed to the other. It holds on every rail, also
// after a failover, and means nothing in any other session.
struct Region {
  std::uint64_t id = 0;
  std::uint64_t size = 0;

  // To send in a message: both numbers, big endian.
  static constexpr std::size_t kEncodedSize = 16;
  std::array<std::byte, kEncodedSize> Encode() const;
  static Result<Region> Decode(ByteView bytes);  // From their start. More may follow.
};

// One part of a transfer, between local memory and the peer's region at an offset.
struct Operation {
  static Operation Write(Slice from, Region to, std::uint64_t offset = 0) {
    return {Opcode::kWrite, from, to, offset};
  }
  static Operation Read(Slice into, Region from, std::uint64_t offset = 0) {
    return {Opcode::kRead, into, from, offset};
  }

  // On an aligned 64-bit number. The 8 bytes of `before` get what it was.
  static Operation FetchAdd(Slice before, Region in, std::uint64_t offset, std::uint64_t addend) {
    return {Opcode::kFetchAdd, before, in, offset, addend};
  }
  static Operation CompareSwap(Slice before, Region in, std::uint64_t offset,
                               std::uint64_t expected, std::uint64_t desired) {
    return {Opcode::kCompareSwap, before, in, offset, desired, expected};
  }

  Opcode opcode = Opcode::kWrite;
  Slice local{};
  Region region{};
  std::uint64_t offset = 0;
  std::uint64_t operand = 0;
  std::uint64_t expected = 0;
};

// One pair of ports. The counts go on when a rail fails and returns.
struct RailStatus {
  std::string port;  // This side's, such as "mlx5_0/1".
  Address peer;
  bool up = false;

  // What this side has moved. The receiver reads a large message, so only its rails count that.
  std::uint64_t bytes_sent = 0;
  std::uint64_t bytes_received = 0;
  std::uint64_t bytes_moved_elsewhere = 0;  // Of transfers that were under way when it failed.
  std::uint64_t bytes_copied = 0;  // Of transfers and large messages, for lack of locked memory.
  double bytes_per_second = 0;     // As measured. Zero until it has carried a transfer.

  std::uint64_t failures = 0;
  std::optional<Error> last_failure;
};

struct SessionStatus {
  std::string peer;  // As it was given to Connect, or the address from which the peer first came.

  // Of this side's messages, the first `arrived` are known to be at the peer, and only the first
  // `departed` can be. Once the session has ended, those in between are in doubt for good.
  std::uint64_t messages_sent = 0;
  std::uint64_t messages_departed = 0;
  std::uint64_t messages_arrived = 0;

  std::uint64_t messages_received = 0;
  std::vector<RailStatus> rails;
};

// Messages and transfers between two programs, over every pair of ports that joins their hosts.
// A Messenger makes it. Only one thread at a time may use a messenger and its sessions.
//
// Copies are the same session. When the last goes, what was sent is delivered, for up to
// `close_timeout`; unless it has been closed, the peer is then told that this side has left.
class Session {
 public:
  explicit Session(std::shared_ptr<messaging::SessionHandle> handle) : handle_(std::move(handle)) {}
  Session(const Session&) = default;  // There is no move, so every session is one that can be used.
  Session& operator=(const Session&) = default;

  // From 1, and never the same for two sessions of a messenger.
  std::uint64_t id() const;
  SessionStatus status() const;

  // Messages arrive in order and exactly once. It waits while the peer has too many that its
  // program has yet to receive; with a wait of zero it then gives kUnavailable. Nothing has been
  // sent after that or kTimedOut. The memory is free on return.
  Result<void> Send(ByteView message, const Wait& wait = kForever) const;
  Result<void> Send(std::string_view message, const Wait& wait = kForever) const;

  // The next message. It gives nothing once the peer has closed and all its messages have been
  // received. Any other end of the session is an error.
  Result<std::optional<Message>> Receive(const Wait& wait = kForever) const;

  // Lets the peer reach exactly that slice until Revoke, or until the buffer or the session goes.
  // The buffer has to allow the access.
  Result<Region> Expose(Slice memory, Access access) const;
  void Revoke(Region region) const;

  // Succeeds once every operation has been carried out, which they may be in any order. The notice
  // is then sent as a message. It takes no Wait, since the memory is in use until it returns.
  Result<void> Transfer(const std::vector<Operation>& batch,
                        std::optional<ByteView> notice = std::nullopt) const;

  // These never block, and give kUnavailable if there is no room. Otherwise the memory must be left
  // alone until the messenger gives kCompleted with the tag. A message's buffer needs
  // Access::kRead.
  Result<void> StartSend(std::uint64_t tag, Slice message) const;
  Result<void> StartTransfer(std::uint64_t tag, const std::vector<Operation>& batch,
                             std::optional<ByteView> notice = std::nullopt) const;

  // Says that this side sends no more, once its transfers have completed. It never blocks. The peer
  // can still send, and the session ends when both sides have closed.
  void Shutdown() const;

  // Shutdown, and then succeeds once all that this side sent has arrived, and the peer's program
  // has either received it all or closed too.
  Result<void> Close(const Wait& wait = kForever) const;

  // Ends the session at once. On return, none of the program's memory is in use.
  void Abort() const;

 private:
  std::shared_ptr<messaging::SessionHandle> handle_;
};

}  // namespace portcap
