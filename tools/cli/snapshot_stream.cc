#include "portcap/tools/cli/snapshot_stream.h"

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

// The first lane is the unlabelled one. Its lines keep their numbers.
std::vector<Lane> SortIntoLanes(std::string_view text) {
  std::vector<Lane> lanes(1);
  std::map<std::string_view, std::size_t> places{{"", 0}};
  while (!text.empty()) {
    const std::string_view whole = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
    text.remove_prefix(whole.size());
    const Line line = TakeLabel(whole);
    const auto [place, added] = places.try_emplace(line.label, lanes.size());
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

// A whole object of another kind is taken for part of a banner.
std::vector<std::string_view> FindSnapshots(std::string_view text) {
  std::vector<std::string_view> found;
  for (std::size_t at = text.find('{'); at != kNowhere; at = text.find('{', at + 1)) {
    if (!OpensObject(text.substr(at))) continue;
    const Object object = TakeObject(text.substr(at));
    if (!object.whole || object.text.find(kKind) != kNowhere) found.push_back(object.text);
    at += object.text.size() - 1;
  }
  return found;
}

void AddSnapshots(const Lane& lane, std::string_view name, std::vector<SnapshotText>& snapshots) {
  const std::string label(lane.label);
  const std::string origin =
      label.empty() ? std::string(name) : fmt::format("{}, from {}", name, label);
  const std::vector<std::string_view> found = FindSnapshots(lane.text);
  for (std::size_t i = 0; i < found.size(); ++i) {
    // The line end that follows a cut would pass for a flaw within it.
    const std::string json(Trim(found[i]));
    if (found.size() > 1) {
      snapshots.push_back({label, fmt::format("{}, snapshot {}", origin, i + 1), json});
    } else {
      // Blank lines stand in for the banner, so that an error gives the right line.
      const auto skipped = std::count(std::string_view(lane.text).begin(), found[i].begin(), '\n');
      snapshots.push_back(
          {label, origin, std::string(static_cast<std::size_t>(skipped), '\n') + json});
    }
  }
}

}  // namespace

SnapshotStream SplitSnapshots(std::string_view text, std::string_view name) {
  SnapshotStream stream;
  for (const Lane& lane : SortIntoLanes(text)) {
    const std::size_t before = stream.snapshots.size();
    AddSnapshots(lane, name, stream.snapshots);
    if (stream.snapshots.size() > before || lane.label.empty()) continue;
    const std::string_view said = Trim(lane.text);
    stream.strays.push_back(
        fmt::format("{}: {}", lane.label, Trim(said.substr(0, said.find('\n')))));
  }
  if (stream.snapshots.empty())
    stream.snapshots.push_back({"", std::string(name), std::string(text)});
  // Otherwise they are a banner's lines, such as "Warning: ...".
  if (stream.snapshots.back().label.empty()) stream.strays.clear();
  return stream;
}

}  // namespace portcap::cli
