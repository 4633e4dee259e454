#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "portcap/base/names.h"

namespace portcap::fabric {

// The mistakes that software verbs can look for. docs/checks.md gives each rule.
enum class Check {
  kBufferReuse,
  kEarlyDestroy,
  kEarlyDeregistration,
  kStaleRegistration,
  kCqOverrun,
};

constexpr auto NamesOf(Check) {
  using enum Check;
  return std::to_array<Named<Check>>({{kBufferReuse, "buffer-reuse"},
                                      {kEarlyDestroy, "early-destroy"},
                                      {kEarlyDeregistration, "early-deregistration"},
                                      {kStaleRegistration, "stale-registration"},
                                      {kCqOverrun, "cq-overrun"}});
}

// An overrun stops the QPs, and leaves all data as it should be.
constexpr bool CanCorruptData(Check check) { return check != Check::kCqOverrun; }

// One mistake that a program has made.
struct Finding {
  Check check = Check::kBufferReuse;
  std::string program;
  std::string what;  // Names the QP and the request.
};

// How one process's software verbs behave.
struct VerbsOptions {
  std::vector<Check> checks;
  std::optional<std::uint64_t> jitter_seed;  // With one, timing and completion order vary.
  std::optional<std::uint64_t> memory_lock;  // The most bytes that may be registered.
};

}  // namespace portcap::fabric
