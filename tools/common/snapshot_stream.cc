#include "portcap/tools/common/snapshot_stream.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "portcap/base/text.h"

namespace portcap::cli {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr std::string_view kSpace = " \t\r\n";
constexpr std::string_view kKind = "\"portcap snapshot\"";
constexpr std::size_t kMaxSenders = 100'000;  // And likewise snapshots.

Error TooMany(std::string_view name, std::string_view what) {
  return {.code = ErrorCode::kInvalidFile,
          .cause = fmt::format("{}: it holds more than {} {}", name, kMaxSenders, what),
          .remedy = "check that it is the right file, or give fewer hosts at a time"};
}

struct Line {
  std::string_view label;
  std::string_view text;
};

// "node7: ", " 12: ", "[pod/web-1/main] " or mpirun's "[1,0]<stdout>:". No line of JSON looks so.
Line TakeLabel(std::string_view line) {
  const auto in_label = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("._-@/,").find(static_cast<char>(c)) != kNowhere;
  };
  std::string_view rest = line.substr(std::min(line.find_first_not_of(' '), line.size()));
  const bool bracketed = rest.starts_with('[');
  if (bracketed) rest.remove_prefix(1);
  const std::string_view label(rest.begin(), std::ranges::find_if_not(rest, in_label));
  rest.remove_prefix(label.size());
  for (const std::string_view end : {":", "] ", "]<stdout>:"}) {
    if (!label.empty() && end.starts_with(']') == bracketed && rest.starts_with(end)) {
      return {label, rest.substr(end.size())};
    }
  }
  return {"", line};
}

// All that one sender sent.
struct Lane {
  std::string_view label;
  std::string text;
};

bool HasLabels(std::string_view text) {
  while (!text.empty()) {
    if (!TakeLabel(TakeLine(text)).label.empty()) return true;
  }
  return false;
}

// The first lane is the unlabelled one. Its lines keep their numbers.
Result<std::vector<Lane>> SortIntoLanes(std::string_view text, std::string_view name) {
  std::vector<Lane> lanes(1);
  std::map<std::string_view, std::size_t> places{{"", 0}};
  while (!text.empty()) {
    const Line line = TakeLabel(TakeLine(text));
    const auto [place, added] = places.try_emplace(line.label, lanes.size());
    if (place->second > kMaxSenders) return TooMany(name, "labels");
    if (added) lanes.push_back({line.label});
    lanes[place->second].text += line.text;
    if (!line.label.empty()) lanes.front().text += '\n';
  }
  return lanes;
}

bool TakeToken(std::string_view& text, std::string_view token) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  const bool found = text.starts_with(token);
  if (found) text.remove_prefix(token.size());
  return found;
}

bool OpensObject(std::string_view text) { return TakeToken(text, "{") && TakeToken(text, "\""); }

bool OpensSnapshot(std::string_view text) {
  return TakeToken(text, "{") && TakeToken(text, "\"kind\"") && TakeToken(text, ":") &&
         TakeToken(text, kKind);
}

struct Object {
  std::string_view text;
  bool whole = false;
};

// The object that opens `text`: up to its closing brace, or to where the next snapshot opens.
Object TakeObject(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  bool escaped = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '{' && i > 0 && OpensSnapshot(text.substr(i))) return {text.substr(0, i)};
    if (quoted) {
      quoted = c != '\n' && (escaped || c != '"');
      escaped = quoted && !escaped && c == '\\';
    } else if (c == '"') {
      quoted = true;
    } else if (c == '{') {
      ++depth;
    } else if (c == '}' && --depth == 0) {
      return {text.substr(0, i + 1), true};
    }
  }
  return {text};
}

// A whole object of another kind is taken for part of a banner. It stops at one too many.
std::vector<std::string_view> FindSnapshots(std::string_view text) {
  std::vector<std::string_view> found;
  for (std::size_t at = text.find('{'); at != kNowhere; at = text.find('{', at + 1)) {
    if (!OpensObject(text.substr(at))) continue;
    const Object object = TakeObject(text.substr(at));
    if (!object.whole || object.text.find(kKind) != kNowhere) found.push_back(object.text);
    if (found.size() > kMaxSenders) break;
    at += object.text.size() - 1;
  }
  return found;
}

Result<void> AddSnapshots(std::string_view label, std::string_view text, std::string_view name,
                          SnapshotStream& stream) {
  const std::string origin =
      label.empty() ? std::string(name) : fmt::format("{}, from {}", name, label);
  const std::vector<std::string_view> found = FindSnapshots(text);
  if (stream.snapshots.size() + found.size() > kMaxSenders) return TooMany(name, "snapshots");
  for (std::size_t i = 0; i < found.size(); ++i) {
    SnapshotText& snapshot =
        stream.snapshots.emplace_back(SnapshotText{std::string(label), origin});
    if (found.size() > 1) {
      snapshot.origin += fmt::format(", snapshot {}", i + 1);
    } else {
      // Blank lines stand in for the banner, so that an error gives the right line.
      const auto skipped = std::count(text.begin(), found[i].begin(), '\n');
      snapshot.json.assign(static_cast<std::size_t>(skipped), '\n');
    }
    // The line end that follows a cut would pass for a flaw within it.
    snapshot.json += Trim(found[i]);
  }
  if (found.empty() && !label.empty()) {
    const std::string_view said = Trim(text);
    stream.strays.push_back(
        {std::string(label), std::string(Trim(said.substr(0, said.find('\n'))))});
  }
  return {};
}

}  // namespace

Result<SnapshotStream> SplitSnapshots(std::string_view text, std::string_view name) {
  SnapshotStream stream;
  if (HasLabels(text)) {
    for (Lane& lane : PORTCAP_TRY(SortIntoLanes(text, name))) {
      PORTCAP_TRY(AddSnapshots(lane.label, std::exchange(lane.text, {}), name, stream));
    }
  } else {
    PORTCAP_TRY(AddSnapshots("", text, name, stream));  // Which spares a copy of a large file.
  }
  if (stream.snapshots.empty())
    stream.snapshots.push_back({"", std::string(name), std::string(text)});
  // Otherwise they are a banner's lines, such as "Warning: ...".
  if (stream.snapshots.back().label.empty()) stream.strays.clear();
  return stream;
}

}  // namespace portcap::cli
