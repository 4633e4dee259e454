#pragma once

#include <optional>

#include "portcap/addr/address.h"
#include "portcap/base/bytes.h"

namespace portcap::ib {

// The InfiniBand CM knows no IP addresses, so they lead the private data of a request (annex A11 of
// the InfiniBand specification). AF_IB requests have no such header.
struct IpHeader {
  static constexpr std::size_t kSize = 36;

  Endpoint sender;  // An IP one.
  IpAddress receiver;

  Bytes Encode() const;

  // Whether the data starts with version 0, which Linux asks even of AF_IB.
  static bool HasKnownVersion(ByteView private_data);

  // Empty unless it names IPv4 or IPv6.
  static std::optional<IpHeader> Decode(ByteView private_data);

  bool operator==(const IpHeader&) const = default;
};

}  // namespace portcap::ib
