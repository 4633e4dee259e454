#include "portcap/wire/ib/info.h"

#include <cerrno>

#include "portcap/wire/fields.h"
#include "portcap/wire/ib/messages.h"

namespace portcap::ib {
namespace {

using wire::FieldReader;
using wire::FieldWriter;
using wire::Is;

// A value starts at the top bit of the first byte.
struct Shape {
  Info blank;
  unsigned bits = 0;

  std::size_t size() const { return (bits + 7) / 8; }
};

std::optional<Shape> ShapeOf(InfoKind kind) {
  using enum InfoKind;
  switch (kind) {
    case kNone:
      break;
    case kCaGuid:
      return Shape{Guid{}, 64};
    case kGid:
      return Shape{Gid{}, 128};
    case kRedirect:
      return Shape{Redirect{}, kAdditionalInfoSize * 8};
    case kFlowLabel:
      return Shape{.bits = 20};
    case kLid:
      return Shape{.bits = 16};
    case kTrafficClass:
    case kHopLimit:
    case kClassVersion:
      return Shape{.bits = 8};
    case kRate:
      return Shape{.bits = 6};
    case kServiceLevel:
    case kMtu:
      return Shape{.bits = 4};
  }
  return std::nullopt;
}

void Fields(auto& io, unsigned bits, Is<std::uint32_t> auto& number) { io.Field(bits, number); }
void Fields(auto& io, unsigned bits, Is<Guid> auto& guid) { io.Field(bits, guid.value); }
void Fields(auto& io, unsigned, Is<Gid> auto& gid) { io.Field(gid); }

void Fields(auto& io, unsigned, Is<Redirect> auto& redirect) {
  std::uint16_t versions = 0x01'02;  // Of the MAD and of the class.
  io.Field(16, versions);
  io.Skip(48);  // Capabilities and response time.
  io.Field(redirect.gid);
  io.Field(8, redirect.traffic_class);
  io.Field(4, redirect.service_level);
  io.Field(20, redirect.flow_label);
  io.Field(16, redirect.lid);
  io.Field(16, redirect.pkey.value);
  io.Skip(8);
  io.Field(24, redirect.qp_number);
  io.Field(32, redirect.qkey);
}

template <typename Status, std::size_t kSize>
InfoKind Find(const std::pair<Status, InfoKind> (&table)[kSize], Status status) {
  for (const auto& [candidate, kind] : table) {
    if (candidate == status) return kind;
  }
  return InfoKind::kNone;
}

}  // namespace

InfoKind InfoKindOf(RejectReason reason) {
  using enum RejectReason;
  static constexpr std::pair<RejectReason, InfoKind> kKinds[] = {
      {kTimeout, InfoKind::kCaGuid},
      {kInvalidGid, InfoKind::kGid},
      {kInvalidLid, InfoKind::kLid},
      {kInvalidServiceLevel, InfoKind::kServiceLevel},
      {kInvalidTrafficClass, InfoKind::kTrafficClass},
      {kInvalidHopLimit, InfoKind::kHopLimit},
      {kInvalidRate, InfoKind::kRate},
      {kInvalidFlowLabel, InfoKind::kFlowLabel},
      {kInvalidAlternateGid, InfoKind::kGid},
      {kInvalidAlternateLid, InfoKind::kLid},
      {kInvalidAlternateServiceLevel, InfoKind::kServiceLevel},
      {kInvalidAlternateTrafficClass, InfoKind::kTrafficClass},
      {kInvalidAlternateHopLimit, InfoKind::kHopLimit},
      {kInvalidAlternateRate, InfoKind::kRate},
      {kInvalidAlternateFlowLabel, InfoKind::kFlowLabel},
      {kPortAndCmRedirect, InfoKind::kRedirect},
      {kPortRedirect, InfoKind::kGid},
      {kInvalidMtu, InfoKind::kMtu},
      {kInvalidClassVersion, InfoKind::kClassVersion},
  };
  return Find(kKinds, reason);
}

InfoKind InfoKindOf(AprStatus status) {
  using enum AprStatus;
  static constexpr std::pair<AprStatus, InfoKind> kKinds[] = {
      {kRedirect, InfoKind::kRedirect},
      {kInvalidLid, InfoKind::kLid},
      {kInvalidGid, InfoKind::kGid},
      {kInvalidFlowLabel, InfoKind::kFlowLabel},
      {kInvalidTrafficClass, InfoKind::kTrafficClass},
      {kInvalidHopLimit, InfoKind::kHopLimit},
      {kInvalidRate, InfoKind::kRate},
      {kInvalidServiceLevel, InfoKind::kServiceLevel},
  };
  return Find(kKinds, status);
}

InfoKind InfoKindOf(SidrStatus status) {
  static constexpr std::pair<SidrStatus, InfoKind> kKinds[] = {
      {SidrStatus::kRedirect, InfoKind::kRedirect},
      {SidrStatus::kInvalidClassVersion, InfoKind::kClassVersion},
  };
  return Find(kKinds, status);
}

Result<Bytes> EncodeInfo(InfoKind kind, const Info& info) {
  const std::optional<Shape> shape = ShapeOf(kind);
  if (!shape || shape->blank.index() != info.index()) {
    return Error{ErrorCode::kInvalidArgument, "this status does not carry a value of that type",
                 "give the type that its InfoKind names", EINVAL};
  }
  Bytes bytes(shape->size());
  FieldWriter writer(bytes);
  std::visit([&](const auto& value) { Fields(writer, shape->bits, value); }, info);
  return bytes;
}

std::optional<Info> DecodeInfo(InfoKind kind, ByteView bytes) {
  const std::optional<Shape> shape = ShapeOf(kind);
  if (!shape || bytes.size() < shape->size()) return std::nullopt;
  Info info = shape->blank;
  FieldReader reader(bytes);
  std::visit([&](auto& value) { Fields(reader, shape->bits, value); }, info);
  return info;
}

}  // namespace portcap::ib
