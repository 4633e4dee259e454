#include "portcap/wire/iwarp/mpa.h"

#include <fmt/format.h>

#include <cerrno>
#include <string_view>

#include "portcap/wire/iwarp/mpa_keys.h"
#include "portcap/wire/octets.h"

namespace portcap::iwarp {
namespace {

using octets::Append;
using octets::AppendBig;
using octets::ReadBig;

constexpr std::size_t kFlagsAt = 16;
constexpr std::size_t kRevisionAt = 17;
constexpr std::size_t kLengthAt = 18;
constexpr std::size_t kHeaderSize = 20;
constexpr std::size_t kEnhancementSize = 4;

constexpr unsigned kMarkers = 0x80;
constexpr unsigned kCrc = 0x40;
constexpr unsigned kReject = 0x20;
constexpr unsigned kEnhanced = 0x10;

// Above the IRD, and above the ORD.
constexpr unsigned kPeerToPeer = 0x8000;
constexpr unsigned kSendRtr = 0x4000;
constexpr unsigned kWriteRtr = 0x8000;
constexpr unsigned kReadRtr = 0x4000;
constexpr unsigned kDepthBits = 0x3fff;

constexpr unsigned If(bool on, unsigned flag) { return on ? flag : 0; }
constexpr bool Has(unsigned word, unsigned flag) { return (word & flag) != 0; }

void AppendEnhancement(Bytes& out, const Enhancement& enhancement) {
  const auto& [depths, peer_to_peer, kinds] = enhancement;
  AppendBig<2>(out, If(peer_to_peer, kPeerToPeer) | If(kinds.send, kSendRtr) |
                        (static_cast<unsigned>(depths.incoming) & kDepthBits));
  AppendBig<2>(out, If(kinds.write, kWriteRtr) | If(kinds.read, kReadRtr) |
                        (static_cast<unsigned>(depths.outgoing) & kDepthBits));
}

Enhancement ReadEnhancement(ByteView payload) {
  const unsigned ird = ReadBig(payload.subspan(0, 2));
  const unsigned ord = ReadBig(payload.subspan(2, 2));
  return {
      .depths = {.outgoing = static_cast<int>(ord & kDepthBits),
                 .incoming = static_cast<int>(ird & kDepthBits)},
      .peer_to_peer = Has(ird, kPeerToPeer),
      .rtr_kinds = {
          .send = Has(ird, kSendRtr), .write = Has(ord, kWriteRtr), .read = Has(ord, kReadRtr)}};
}

Error NoFrame(std::string_view flaw) {
  return {ErrorCode::kInvalidArgument, fmt::format("the peer's MPA frame {}", flaw),
          "check that the peer speaks iWARP, and how much private data it sends", EPROTO};
}

}  // namespace

std::size_t Frame::PayloadSize() const {
  return (enhancement ? kEnhancementSize : 0) + private_data.size();
}

Bytes Encode(const Frame& frame) {
  Bytes out = ToBytes(frame.kind == Frame::Kind::kRequest ? kRequestKey : kReplyKey);
  AppendBig<1>(out, If(frame.markers, kMarkers) | If(frame.crc, kCrc) | If(frame.reject, kReject) |
                        If(frame.enhancement.has_value(), kEnhanced));
  AppendBig<1>(out, frame.revision);
  AppendBig<2>(out, frame.PayloadSize());
  if (frame.enhancement) AppendEnhancement(out, *frame.enhancement);
  Append(out, frame.private_data);
  return out;
}

Result<std::optional<Frame>> TakeFrame(Bytes& unread, std::size_t payload_limit) {
  const ByteView bytes = unread;
  if (bytes.size() < kHeaderSize) return std::nullopt;

  const std::string_view key = TextOf(bytes.first(kFlagsAt));
  const auto flags = std::to_integer<unsigned>(bytes[kFlagsAt]);
  const auto revision = std::to_integer<int>(bytes[kRevisionAt]);
  const std::size_t size = ReadBig(bytes.subspan(kLengthAt, 2));
  const bool enhanced = revision == kLatestRevision && Has(flags, kEnhanced);

  if (key != kRequestKey && key != kReplyKey) return NoFrame("does not start with MPA's key");
  if (revision > kLatestRevision) return NoFrame(fmt::format("is of revision {}", revision));
  if (size > payload_limit) {
    return NoFrame(fmt::format("carries {} bytes, and the limit is {}", size, payload_limit));
  }
  if (enhanced && size < kEnhancementSize) return NoFrame("has no room for its read depths");
  if (bytes.size() < kHeaderSize + size) return std::nullopt;

  const ByteView payload = bytes.subspan(kHeaderSize, size);
  const ByteView private_data = payload.subspan(enhanced ? kEnhancementSize : 0);
  Frame frame{.kind = key == kRequestKey ? Frame::Kind::kRequest : Frame::Kind::kReply,
              .revision = revision,
              .markers = Has(flags, kMarkers),
              .crc = Has(flags, kCrc),
              .reject = Has(flags, kReject),
              .private_data = {private_data.begin(), private_data.end()}};
  if (enhanced) frame.enhancement = ReadEnhancement(payload);
  octets::DropFront(unread, kHeaderSize + size);
  return frame;
}

}  // namespace portcap::iwarp
