#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "portcap/base/bytes.h"
#include "portcap/ucma/cm_event.h"

namespace portcap::differential {

// What a reply's buffer holds before the command.
inline constexpr std::byte kUntouched{0xa5};

// Which struct a reply is.
enum class Layout { kNone, kConnectionEvent, kDatagramEvent, kRoute, kAddresses, kPaths, kQp };

// One command's result, with all that is random in it replaced, so that both sides' are equal.
struct Record {
  std::uint32_t command = 0;
  std::uint64_t channel = 0;
  std::string subject;  // For an event, whom it befell.
  int error = 0;
  std::optional<CmEventType> event;
  Layout layout = Layout::kNone;
  Bytes reply;

  bool operator==(const Record&) const = default;
};

// A step's result, then the events that were read after it.
using Outcome = std::vector<Record>;

// Whether the errnos and events are the same, if not all their details.
bool SameCourse(const Outcome& a, const Outcome& b);

// "ok, ESTABLISHED on r1"
std::string Summary(const Outcome& outcome);

// A line for each field that differs.
std::string Contrast(const Outcome& ours, const Outcome& kernels);

}  // namespace portcap::differential
