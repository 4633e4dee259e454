#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "portcap/fabric/uplink.h"
#include "portcap/fabric/verbs/objects.h"

namespace portcap::fabric::verbs {

// Reports one process's mistakes, and tells whether the program has changed a request's source.
class Checker : NonCopyable {
 public:
  Checker(Uplink& uplink, const std::vector<Check>& checks);

  bool Makes(Check check) const { return HasAny(checks_, 1U << static_cast<unsigned>(check)); }

  // Does nothing unless it makes that check.
  void Report(Check check, std::string what);
  std::uint64_t findings() const { return findings_; }

  // A device is about to write there. Benchmarks send from and receive into one buffer, and such a
  // change is not the program's.
  void NotePlacement(Memory target) {
    placements_[placement_count_++ % placements_.size()] = target;
  }

  transport::SourceDigest Digest(const MemoryCursor& source) const;
  bool HasChanged(const MemoryCursor& source, const transport::SourceDigest& before) const;

 private:
  Uplink& uplink_;
  unsigned checks_ = 0;
  std::uint64_t findings_ = 0;
  std::array<Memory, 1024> placements_;  // The latest.
  std::uint64_t placement_count_ = 0;
};

// As in "request 0x7 (SEND of 64 bytes at 0x1000)".
std::string Describe(std::uint64_t id, std::string_view operation, const Sges& sges);

}  // namespace portcap::fabric::verbs
