#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <type_traits>

#include "portcap/base/bytes.h"
#include "portcap/capabilities/identifiers.h"

// Walks over big-endian bit fields, from the top bit of the first byte. The reader and the writer
// take the same calls, so one list of fields serves both. The bytes must cover every field, and
// GIDs and data must start on a byte.
namespace portcap::wire {

class FieldReader {
 public:
  explicit FieldReader(ByteView bytes) : bytes_(bytes) {}

  void Skip(unsigned bits) { at_ += bits; }

  template <typename T>
  void Field(unsigned bits, T& value) {
    value = static_cast<T>(Take(bits));
  }

  // One of the fields over which a value is spread: its bits from `shift` up. It starts at zero.
  template <typename T>
  void Piece(unsigned bits, T& value, unsigned shift) {
    value = static_cast<T>(static_cast<std::uint64_t>(value) | Take(bits) << shift);
  }

  void Field(Gid& gid) {
    std::memcpy(gid.bytes.data(), bytes_.subspan(at_ / 8, sizeof gid).data(), sizeof gid);
    at_ += sizeof gid * 8;
  }

  // A length, for the next call of `Counted`.
  void LengthOf(unsigned bits, const Bytes&) { length_ = Take(bits); }

  void Counted(std::size_t room, Bytes& data) {
    Padded(room, data);
    data.resize(std::min(length_, room));
  }

  void Padded(std::size_t room, Bytes& data) {
    const ByteView field = bytes_.subspan(at_ / 8, room);
    data.assign(field.begin(), field.end());
    at_ += room * 8;
  }

 private:
  std::uint64_t Take(unsigned bits) {
    std::uint64_t value = 0;
    while (bits > 0) {
      const unsigned left_in_byte = 8 - at_ % 8;
      const unsigned step = std::min(bits, left_in_byte);
      const auto byte = std::to_integer<unsigned>(bytes_[at_ / 8]);
      value = value << step | (byte >> (left_in_byte - step) & ((1U << step) - 1));
      at_ += step;
      bits -= step;
    }
    return value;
  }

  ByteView bytes_;
  std::size_t at_ = 0;  // In bits.
  std::size_t length_ = 0;
};

class FieldWriter {
 public:
  // Data that was left out, since it is longer than its field.
  struct Overflow {
    std::size_t size = 0;
    std::size_t room = 0;
  };

  // The bytes start at zero.
  explicit FieldWriter(std::span<std::byte> bytes) : bytes_(bytes) {}

  const std::optional<Overflow>& overflow() const { return overflow_; }

  void Skip(unsigned bits) { at_ += bits; }

  template <typename T>
  void Field(unsigned bits, T value) {
    Piece(bits, value, 0);
  }

  template <typename T>
  void Piece(unsigned bits, T value, unsigned shift) {
    Put(bits, static_cast<std::uint64_t>(value) >> shift);
  }

  void Field(const Gid& gid) {
    std::memcpy(bytes_.subspan(at_ / 8, sizeof gid).data(), gid.bytes.data(), sizeof gid);
    at_ += sizeof gid * 8;
  }

  void LengthOf(unsigned bits, const Bytes& data) { Put(bits, data.size()); }

  void Counted(std::size_t room, const Bytes& data) { Padded(room, data); }

  void Padded(std::size_t room, const Bytes& data) {
    if (data.size() > room) {
      overflow_ = {data.size(), room};
    } else {
      std::copy_n(data.data(), data.size(), bytes_.subspan(at_ / 8, room).data());
    }
    at_ += room * 8;
  }

 private:
  void Put(unsigned bits, std::uint64_t value) {
    while (bits > 0) {
      const unsigned left_in_byte = 8 - at_ % 8;
      const unsigned step = std::min(bits, left_in_byte);
      bits -= step;
      const std::uint64_t piece = value >> bits & ((1U << step) - 1);
      bytes_[at_ / 8] |= static_cast<std::byte>(piece << (left_in_byte - step));
      at_ += step;
    }
  }

  std::span<std::byte> bytes_;
  std::size_t at_ = 0;  // In bits.
  std::optional<Overflow> overflow_;
};

// Adds up the sizes of plain fields.
class FieldCounter {
 public:
  void Skip(unsigned bits) { bits_ += bits; }
  void Field(unsigned bits, const auto& /*value*/) { bits_ += bits; }
  std::size_t bytes() const { return bits_ / 8; }

 private:
  std::size_t bits_ = 0;
};

// A list of fields gets a const T when it writes, and a plain one when it reads.
template <typename Given, typename T>
concept Is = std::same_as<std::remove_const_t<Given>, T>;

}  // namespace portcap::wire
