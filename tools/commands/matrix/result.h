#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "portcap/base/names.h"
#include "portcap/base/result.h"

namespace portcap::matrix {

struct Coordinates {
  std::string kernel;
  std::string device;
  std::string topology;
  std::string family;
  std::string scenario;

  std::string ToString() const;  // "6.12/rxe/one-host/ipv4/connect"

  auto operator<=>(const Coordinates&) const = default;
};

// From the best to the worst.
enum class Outcome { kPassed, kSkipped, kDeviated, kFailed };

constexpr auto NamesOf(Outcome) {
  using enum Outcome;
  return std::to_array<Named<Outcome>>(
      {{kPassed, "passed"}, {kSkipped, "skipped"}, {kDeviated, "deviated"}, {kFailed, "failed"}});
}

struct CellResult {
  Coordinates at;
  Outcome outcome = Outcome::kFailed;
  std::string reason;  // Empty only for a pass.
  double seconds = 0;
  std::string repeat;  // A shell command that runs this cell alone.
  std::map<std::string, std::string> observed;
  std::string log;
  std::optional<bool> carried_traffic;   // Empty if that is not known.
  std::optional<std::string> artifacts;  // The directory of its files. Its log adds ".log".

  bool operator==(const CellResult&) const = default;
};

// A cell whose outcome is not the baseline's.
struct Change {
  std::string cell;
  Outcome was = Outcome::kPassed;
  Outcome is = Outcome::kPassed;

  bool operator==(const Change&) const = default;
};

struct Comparison {
  std::vector<Change> regressed;
  std::vector<Change> improved;
  int not_in_baseline = 0;

  bool operator==(const Comparison&) const = default;
};

struct Report {
  std::string machine;                         // "QEMU (tcg)" or "this host"
  std::map<std::string, std::string> kernels;  // From name to release.
  double seconds = 0;
  std::vector<CellResult> cells;
  std::optional<Comparison> comparison;

  int Count(Outcome outcome) const;

  // No cell failed, and at least one ran.
  bool Succeeded() const;

  // "3 passed, 1 failed, 0 skipped, 0 known deviations"
  std::string Summary() const;

  bool operator==(const Report&) const = default;
};

Comparison Compare(const Report& report, const Report& baseline);

// Versioned JSON. docs/matrix.md gives the format.
std::string WriteReport(Report report);
Result<Report> ReadReport(std::string_view text, std::string_view name);

}  // namespace portcap::matrix
