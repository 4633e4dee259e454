#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "portcap/tools/commands/decode/transport.h"

// What a log line or a typed code says, before it is explained.
namespace portcap::decode {

inline constexpr std::string_view kCompletion = "completion";
inline constexpr std::string_view kNvmeReject = "NVMe reject";
inline constexpr std::string_view kEfaCompletion = "EFA completion";
inline constexpr std::string_view kAsyncEvent = "asynchronous event";
inline constexpr std::string_view kLinkDown = "link down";

struct LogMatch {
  // A CM event such as "REJECTED", a call such as "ibv_reg_mr", one of the constants above, or
  // the title of a message.
  std::string_view subject;
  std::optional<int> status;  // An errno is negative.

  std::optional<Transport> transport;  // If the line gives it away.
  std::optional<int> vendor_error;
  bool link_local = false;  // The line shows that the local GID is.

  // The subject of the rows that explain the match, if they are not `subject`'s own.
  std::string_view topic;

  auto operator<=>(const LogMatch&) const = default;
};

// Empty if the line holds no failure that is known.
std::optional<LogMatch> FindLogMatch(std::string_view line);

// Also takes a bare number or name, which in a log could be anything. It gives each thing that the
// code could be.
std::vector<LogMatch> ReadCode(std::string_view text);

// "ENODEV" for -19, "IBV_WC_RETRY_EXC_ERR" or "invalid_service_id". Empty if it has none.
std::string NameOfStatus(std::string_view subject, int status);

}  // namespace portcap::decode
