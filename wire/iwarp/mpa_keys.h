#pragma once

#include <string_view>

// How the first bytes in each direction of an iWARP connection begin.
namespace portcap::iwarp {

inline constexpr std::string_view kRequestKey = "MPA ID Req Frame";
inline constexpr std::string_view kReplyKey = "MPA ID Rep Frame";

}  // namespace portcap::iwarp
