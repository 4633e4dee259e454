#pragma once

#include <cstdint>
#include <optional>
#include <variant>

#include "portcap/base/bytes.h"
#include "portcap/base/result.h"
#include "portcap/capabilities/identifiers.h"
#include "portcap/wire/ib/status.h"

// What the additional information of a REJ, an APR or a SIDR_REP means.
namespace portcap::ib {

// Where to ask instead: the part of a ClassPortInfo that says so.
struct Redirect {
  Gid gid;
  std::uint8_t traffic_class = 0;
  std::uint8_t service_level = 0;
  std::uint32_t flow_label = 0;
  std::uint16_t lid = 0;
  Pkey pkey;
  std::uint32_t qp_number = 0;
  std::uint32_t qkey = 0;

  bool operator==(const Redirect&) const = default;
};

enum class InfoKind {
  kNone,      // Or the consumer's own bytes.
  kCaGuid,    // A Guid: the sender's.
  kGid,       // A Gid that the sender would accept.
  kRedirect,  // A Redirect.

  // A number that the sender would accept.
  kLid,
  kServiceLevel,
  kTrafficClass,
  kHopLimit,
  kRate,
  kFlowLabel,
  kMtu,
  kClassVersion,
};

using Info = std::variant<std::uint32_t, Guid, Gid, Redirect>;

InfoKind InfoKindOf(RejectReason reason);
InfoKind InfoKindOf(AprStatus status);
InfoKind InfoKindOf(SidrStatus status);

// Fails with EINVAL if the value is not of this kind.
Result<Bytes> EncodeInfo(InfoKind kind, const Info& info);

// Empty if the bytes are too few, as they are when the sender gave none.
std::optional<Info> DecodeInfo(InfoKind kind, ByteView bytes);

}  // namespace portcap::ib
