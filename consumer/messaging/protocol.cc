#include "portcap/consumer/messaging/protocol.h"

#include <endian.h>
#include <fmt/core.h>

#include <bit>
#include <cstdlib>

#include "portcap/wire/fields.h"

namespace portcap::messaging {
namespace {

using wire::Is;

constexpr std::uint32_t kMagic = 0x5043'4d53;  // "PCMS"
constexpr std::size_t kHelloPrefixSize = 6;    // The magic and the version, which never move.
constexpr std::size_t kHelloSize = 44;
constexpr std::size_t kAddressSize = 24;
constexpr unsigned kRecordKindShift = 24;

static_assert(kMaxAddresses * kAddressSize <= kMaxPayload);

// As it is on the wire. It is read and written whole, since every message pays for it.
struct PackedHeader {
  std::uint8_t kind;
  std::uint8_t reserved;
  std::uint16_t credits;
  std::uint32_t unconsumed;
  std::uint64_t offset;
  std::uint64_t arrived;
};
static_assert(sizeof(PackedHeader) == FrameHeader::kSize);

void Fields(auto& walk, Is<Hello> auto& hello) {
  walk.Field(16, hello.version);
  walk.Field(8, hello.kind);
  walk.Skip(8);
  walk.Field(32, hello.rail);
  walk.Field(64, hello.max_message_size);
  walk.Field(64, hello.key.id);
  for (auto& half : hello.key.secret) walk.Field(64, half);
}

void Fields(auto& walk, Is<KeyRequest> auto& control) { walk.Field(64, control.region); }
void Fields(auto& walk, Is<KeyRevoked> auto& control) { walk.Field(64, control.region); }

void Fields(auto& walk, Is<KeyGrant> auto& control) {
  walk.Field(64, control.region);
  walk.Field(8, control.refusal);
  walk.Field(8, control.may_read);
  walk.Field(8, control.may_write);
  walk.Field(32, control.key);
  walk.Field(64, control.address);
  walk.Field(64, control.size);
}

void Fields(auto& walk, Is<Fence> auto& control) {
  walk.Field(32, control.rail);
  walk.Field(8, control.is_answer);
}

void Fields(auto& walk, Is<AtomicRequest> auto& control) {
  walk.Field(64, control.sequence);
  walk.Field(8, control.swaps);
  walk.Field(64, control.region);
  walk.Field(64, control.offset);
  walk.Field(64, control.operand);
  walk.Field(64, control.expected);
}

void Fields(auto& walk, Is<AtomicAnswer> auto& control) {
  walk.Field(64, control.sequence);
  walk.Field(8, control.refusal);
  walk.Field(64, control.before);
}

void Fields(auto& walk, Is<CopyRequest> auto& control) {
  walk.Field(8, control.writes);
  walk.Field(64, control.region);
  walk.Field(64, control.offset);
  walk.Field(64, control.length);
}

void Fields(auto& walk, Is<CopyDone> auto& control) { walk.Field(8, control.refusal); }
void Fields(auto& walk, Is<Blocked> auto& control) { walk.Field(64, control.consumed); }
void Fields(auto& /*walk*/, Is<Goodbye> auto& /*control*/) {}

// The address goes before these, as a GID.
void Fields(auto& walk, Is<ListenAddress> auto& address) {
  walk.Field(16, address.port_number);
  walk.Field(32, address.port_id);
  walk.Field(8, address.transport);
  walk.Field(8, address.active);
}

template <std::size_t kIndex = 0>
std::optional<Control> EmptyControl(std::size_t index) {
  if constexpr (kIndex < std::variant_size_v<Control>) {
    return index == kIndex ? Control(std::in_place_index<kIndex>) : EmptyControl<kIndex + 1>(index);
  }
  return std::nullopt;
}

Result<void> CheckMultiple(std::string_view what, ByteView payload, std::size_t size) {
  if (payload.size() % size == 0) return {};
  return Violation(
      fmt::format("sent {} bytes of {}, which take {} each", payload.size(), what, size));
}

}  // namespace

Error Violation(std::string_view what) {
  return {ErrorCode::kWrongResult,
          fmt::format("the peer broke version {} of the session protocol: it {}", kVersion, what),
          "check that the peer uses portcap's Messenger, and report it if it does"};
}

SessionKey SessionKey::Random() {
  SessionKey key;
  arc4random_buf(&key, sizeof key);
  return key;
}

bool SessionKey::HasSecretOf(const SessionKey& other) const {
  return ((secret[0] ^ other.secret[0]) | (secret[1] ^ other.secret[1])) == 0;
}

Bytes Hello::Encode() const {
  Bytes bytes(kHelloSize);
  wire::FieldWriter writer(bytes);
  writer.Field(32, kMagic);
  Fields(writer, *this);
  return bytes;
}

std::optional<Hello> Hello::Decode(ByteView bytes) {
  if (bytes.size() < kHelloPrefixSize) return std::nullopt;
  const auto padded = Load<std::array<std::byte, kHelloSize>>(bytes);
  wire::FieldReader reader(padded);
  std::uint32_t magic = 0;
  Hello hello;
  reader.Field(32, magic);
  Fields(reader, hello);
  const bool cut_short = hello.version == kVersion && bytes.size() < kHelloSize;
  return magic == kMagic && !cut_short ? std::optional(hello) : std::nullopt;
}

void FrameHeader::EncodeTo(std::span<std::byte, kSize> out) const {
  const PackedHeader packed{
      .kind = static_cast<std::uint8_t>(kind),
      .credits = htobe16(credits),
      .unconsumed = htobe32(static_cast<std::uint32_t>(ack.arrived - ack.consumed)),
      .offset = htobe64(offset),
      .arrived = htobe64(ack.arrived)};
  std::memcpy(out.data(), &packed, kSize);
}

Result<FrameHeader> FrameHeader::Decode(ByteView frame) {
  if (frame.size() < kSize) return Violation(fmt::format("sent a frame of {} bytes", frame.size()));
  const auto packed = Load<PackedHeader>(frame.first<kSize>());
  if (packed.kind > static_cast<std::uint8_t>(Kind::kReadData)) {
    return Violation(fmt::format("sent a frame of the unknown kind {}", packed.kind));
  }
  const std::uint64_t arrived = be64toh(packed.arrived);
  const std::uint32_t unconsumed = be32toh(packed.unconsumed);
  if (unconsumed > arrived) return Violation("has more unconsumed than has arrived");
  return FrameHeader{static_cast<Kind>(packed.kind),
                     be16toh(packed.credits),
                     be64toh(packed.offset),
                     {arrived, arrived - unconsumed}};
}

std::array<std::byte, RecordHeader::kSize> RecordHeader::Encode() const {
  return std::bit_cast<std::array<std::byte, kSize>>(
      htobe32(static_cast<std::uint32_t>(kind) << kRecordKindShift | length));
}

RecordHeader RecordHeader::Decode(ByteView bytes) {
  const std::uint32_t word = be32toh(Load<std::uint32_t>(bytes.first<kSize>()));
  return {static_cast<Kind>(word >> kRecordKindShift), word % (1U << kRecordKindShift)};
}

void EncodeControl(const Control& control, std::span<std::byte, kControlSize> out) {
  std::ranges::fill(out, std::byte{0});
  wire::FieldWriter writer(out);
  writer.Field(8, control.index());
  std::visit([&](const auto& fields) { Fields(writer, fields); }, control);
}

Result<std::vector<Control>> DecodeControls(ByteView payload) {
  PORTCAP_TRY(CheckMultiple("controls", payload, kControlSize));
  std::vector<Control> controls;
  for (; !payload.empty(); payload = payload.subspan(kControlSize)) {
    wire::FieldReader reader(payload);
    std::size_t kind = 0;
    reader.Field(8, kind);
    std::optional<Control> control = EmptyControl(kind);
    if (!control) return Violation(fmt::format("sent a control of the unknown kind {}", kind));
    std::visit([&](auto& fields) { Fields(reader, fields); }, *control);
    controls.push_back(*control);
  }
  return controls;
}

Bytes EncodeAddresses(std::span<const ListenAddress> addresses) {
  Bytes bytes(addresses.size() * kAddressSize);
  wire::FieldWriter writer(bytes);
  for (const ListenAddress& address : addresses) {
    writer.Field(address.address.ToGid());
    Fields(writer, address);
  }
  return bytes;
}

Result<std::vector<ListenAddress>> DecodeAddresses(ByteView payload) {
  PORTCAP_TRY(CheckMultiple("addresses", payload, kAddressSize));
  std::vector<ListenAddress> addresses(payload.size() / kAddressSize);
  if (addresses.size() > kMaxAddresses) {
    return Violation(
        fmt::format("gave {} addresses, of at most {}", addresses.size(), kMaxAddresses));
  }
  wire::FieldReader reader(payload);
  for (ListenAddress& address : addresses) {
    Gid gid;
    reader.Field(gid);
    address.address = IpAddress::FromGid(gid);
    Fields(reader, address);
  }
  return addresses;
}

}  // namespace portcap::messaging
