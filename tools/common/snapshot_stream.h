#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "portcap/base/result.h"

namespace portcap::cli {

// The text of one snapshot, which may yet turn out to be damaged or foreign.
struct SnapshotText {
  std::string label;   // What a launcher put before its lines, if anything.
  std::string origin;  // For errors: the file, and the place in it if it holds more.
  std::string json;
};

// Labelled text that holds no snapshot.
struct StrayText {
  std::string label;
  std::string first_line;
};

struct SnapshotStream {
  // Never empty: text that holds no snapshot is given whole, for the reader to say what it is.
  std::vector<SnapshotText> snapshots;
  // Of each sender that sent none, among senders that did.
  std::vector<StrayText> strays;
};

// Without the colours and other escape sequences that were meant for a terminal.
std::string WithoutEscapes(std::string_view text);

// Finds the snapshots in what a remote shell or launcher gathered. Banners, colours and times are
// dropped, and labelled lines of several hosts may be interleaved. One that is cut short spoils no
// other. Fails only if there are too many labels or snapshots.
Result<SnapshotStream> SplitSnapshots(std::string_view text, std::string_view name);

}  // namespace portcap::cli
