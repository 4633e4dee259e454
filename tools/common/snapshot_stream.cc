#include "portcap/tools/common/snapshot_stream.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <functional>
#include <map>
#include <optional>
#include <set>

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

constexpr std::size_t kMaxPrefix = 512;
constexpr std::string_view kDecimal = "0123456789";

bool IsAlnum(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

std::string_view Unindented(std::string_view line) {
  return line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
}

// The start of a line, up to where JSON must have begun.
std::string_view HeadOf(std::string_view line) {
  line = line.substr(0, kMaxPrefix);
  return {line.begin(), std::ranges::find_if(line, [](char c) { return c == '"' || c == '{'; })};
}

// A time of day in the line's head, with any date, fraction and zone that are joined to it.
std::optional<std::string_view> TimeIn(std::string_view line) {
  const std::string_view head = HeadOf(line);
  const auto fits = [](char c, char form) {
    return form == ':' ? c == ':' : kDecimal.find(c) != kNowhere;
  };
  constexpr std::string_view kForm = "00:00:00";
  for (std::size_t at = 0; at + kForm.size() <= head.size(); ++at) {
    if (!std::ranges::equal(head.substr(at, kForm.size()), kForm, fits)) continue;
    const std::size_t start = head.find_last_not_of("0123456789-/T", at) + 1;
    // An IPv6 address may have such groups too.
    if (start > 0 && (head[start - 1] == ':' || IsAlnum(head[start - 1]))) return std::nullopt;
    return head.substr(start, head.find_first_not_of("0123456789.,+-Z", at + kForm.size()) - start);
  }
  return std::nullopt;
}

// A time would give each line a label of its own. Empty if there is none.
std::optional<std::string> WithoutTimes(std::string_view text) {
  std::string kept;
  std::size_t from = 0;
  for (std::string_view rest = text; !rest.empty();) {
    if (const std::optional<std::string_view> time = TimeIn(TakeLine(rest))) {
      const auto start = static_cast<std::size_t>(time->begin() - text.begin());
      kept += text.substr(from, start - from);
      from = start + time->size();
    }
  }
  if (from == 0) return std::nullopt;
  return kept.append(text.substr(from));
}

// The label within a prefix: "node7" of "node7:", and "1,0" of "[1,0]<stdout>:".
std::string_view LabelIn(std::string_view prefix) {
  prefix = {std::ranges::find_if(prefix, IsAlnum), prefix.end()};
  prefix = prefix.substr(0, prefix.find('<'));
  while (!prefix.empty() && !IsAlnum(prefix.back())) prefix.remove_suffix(1);
  return prefix;
}

// What launchers put before lines. Every snapshot has a line that gives its kind, and whatever
// stands before the JSON on that line is its sender's prefix.
class Prefixes {
 public:
  explicit Prefixes(std::string_view text) {
    while (!text.empty() && known_.size() <= kMaxSenders) {
      const std::string_view line = TakeLine(text);
      if (line.find(kKind) == kNowhere) continue;
      const std::string_view head = HeadOf(line);
      const std::string_view prefix = Trim(head);
      if (head.size() == kMaxPrefix || prefix.find_first_not_of("[], \t") == kNowhere) continue;
      known_.insert(prefix);
      lengths_.insert(prefix.size());
      if (forms_.size() < kMaxForms) forms_.insert(FormOf(prefix));
    }
  }

  // Empty if the line has none. `line` is not indented.
  std::string_view Of(std::string_view line) const {
    for (const std::size_t length : lengths_) {
      if (EndsAt(line, length) && known_.contains(line.substr(0, length)))
        return line.substr(0, length);
    }
    for (const std::string& form : forms_) {
      if (const std::size_t length = Match(form, line); EndsAt(line, length))
        return line.substr(0, length);
    }
    return OfStranger(line);
  }

 private:
  // Further forms would only help to name senders of no snapshot, at a cost for each line.
  static constexpr std::size_t kMaxForms = 16;

  // "node1" is no prefix of "node10".
  static bool EndsAt(std::string_view line, std::size_t length) {
    if (length == 0 || length > line.size()) return false;
    return length == line.size() || !IsAlnum(line[length - 1]) ||
           std::string_view(" \t\r\n\"{}[]").find(line[length]) != kNowhere;
  }

  // Each number becomes a 0.
  static std::string FormOf(std::string_view prefix) {
    std::string form;
    for (const char c : prefix) {
      const bool digit = kDecimal.find(c) != kNowhere;
      if (!digit || !form.ends_with('0')) form += digit ? '0' : c;
    }
    return form;
  }

  // How much of the line has that form, or 0.
  static std::size_t Match(std::string_view form, std::string_view line) {
    std::size_t at = 0;
    for (const char c : form) {
      const std::size_t end = c == '0' ? std::min(line.find_first_not_of(kDecimal, at), line.size())
                                       : at + (line.substr(at).starts_with(c) ? 1 : 0);
      if (end == at) return 0;
      at = end;
    }
    return at;
  }

  // For a sender unlike all that sent a snapshot: a first word up to its colon, or in brackets.
  static std::string_view OfStranger(std::string_view line) {
    const std::string_view head = HeadOf(line);
    const std::string_view word = head.substr(0, head.find_first_of(kSpace));
    const bool bracketed =
        word.starts_with('[') && word.ends_with(']') && line.substr(word.size()).starts_with(' ');
    const std::string_view prefix = bracketed ? word : word.substr(0, word.find(':') + 1);
    return LabelIn(prefix).empty() ? "" : prefix;
  }

  std::set<std::string_view> known_;
  std::set<std::size_t, std::greater<>> lengths_;
  std::set<std::string> forms_;
};

// All that one sender sent.
struct Lane {
  std::string_view label;
  std::string text;
};

bool HasLabels(std::string_view text, const Prefixes& prefixes) {
  while (!text.empty()) {
    if (!prefixes.Of(Unindented(TakeLine(text))).empty()) return true;
  }
  return false;
}

// The first lane is the unlabelled one. Its lines keep their numbers.
Result<std::vector<Lane>> SortIntoLanes(std::string_view text, const Prefixes& prefixes,
                                        std::string_view name) {
  std::vector<Lane> lanes(1);
  std::map<std::string_view, std::size_t> places{{"", 0}};
  while (!text.empty()) {
    const std::string_view line = Unindented(TakeLine(text));
    const std::string_view prefix = prefixes.Of(line);
    const auto [place, added] = places.try_emplace(prefix, lanes.size());
    if (place->second > kMaxSenders) return TooMany(name, "labels");
    if (added) lanes.push_back({LabelIn(prefix)});
    lanes[place->second].text += line.substr(prefix.size());
    if (!prefix.empty()) lanes.front().text += '\n';
  }
  return lanes;
}

// The length of the escape sequence that opens `text`, as ECMA-48 forms them. It ends with its
// line.
std::size_t EscapeLength(std::string_view text) {
  const auto skip = [&](std::size_t at, char low, char high) {
    while (at < text.size() && text[at] >= low && text[at] <= high) ++at;
    return at;
  };
  if (text.starts_with("\x1b]")) {
    const std::size_t end = std::min(text.find_first_of("\a\x1b\n", 2), text.size());
    return text.substr(end).starts_with('\a') ? end + 1 : end;
  }
  const std::size_t last = text.starts_with("\x1b[") ? skip(2, ' ', '?') : skip(1, ' ', '/');
  return last < text.size() && text[last] >= '0' && text[last] <= '~' ? last + 1 : last;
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

std::string WithoutEscapes(std::string_view text) {
  std::string plain;
  for (std::size_t at = text.find('\x1b'); at != kNowhere; at = text.find('\x1b')) {
    plain += text.substr(0, at);
    text.remove_prefix(at + EscapeLength(text.substr(at)));
  }
  return plain.append(text);
}

Result<SnapshotStream> SplitSnapshots(std::string_view text, std::string_view name) {
  // A large file is copied only if something has to be taken out.
  std::string cleaned;
  if (text.find('\x1b') != kNowhere) text = cleaned = WithoutEscapes(text);
  if (std::optional<std::string> timeless = WithoutTimes(text))
    text = cleaned = *std::move(timeless);

  SnapshotStream stream;
  if (const Prefixes prefixes(text); HasLabels(text, prefixes)) {
    for (Lane& lane : PORTCAP_TRY(SortIntoLanes(text, prefixes, name))) {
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
