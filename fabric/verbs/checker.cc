#include "portcap/fabric/verbs/checker.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <functional>

#include "portcap/fabric/verbs/hash.h"
#include "portcap/fabric/verbs/keys.h"

namespace portcap::fabric::verbs {
namespace {

bool Overlap(Memory a, Memory b) {
  const std::less<> before;
  return before(a.data(), b.data() + b.size()) && before(b.data(), a.data() + a.size());
}

}  // namespace

Checker::Checker(Uplink& uplink, const std::vector<Check>& checks) : uplink_(uplink) {
  for (const Check check : checks) checks_ |= 1U << static_cast<unsigned>(check);
}

void Checker::Report(Check check, std::string what) {
  if (!Makes(check)) return;
  ++findings_;
  uplink_.ReportFinding({check, program_invocation_short_name, std::move(what)});
  uplink_.Flush();  // The program may be about to crash.
}

transport::SourceDigest Checker::Digest(const MemoryCursor& source) const {
  std::uint64_t hash = 0;
  for (const Memory piece : source.pieces()) {
    hash = std::rotl(hash, 1) ^ Hash(piece);
  }
  return {hash, placement_count_};
}

bool Checker::HasChanged(const MemoryCursor& source, const transport::SourceDigest& before) const {
  if (Digest(source).hash == before.hash) return false;
  if (placement_count_ - before.placements > placements_.size()) return false;
  for (std::uint64_t i = before.placements; i < placement_count_; ++i) {
    const auto hit = [&](Memory piece) {
      return Overlap(piece, placements_[i % placements_.size()]);
    };
    if (std::ranges::any_of(source.pieces(), hit)) return false;
  }
  return true;
}

std::string Describe(std::uint64_t id, std::string_view operation, const Sges& sges) {
  return fmt::format("request {:#x} ({} of {} bytes at {:#x})", id, operation, LengthOf(sges),
                     sges.empty() ? 0 : sges.front().addr);
}

}  // namespace portcap::fabric::verbs
