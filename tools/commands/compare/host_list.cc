#include "portcap/tools/commands/compare/host_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "portcap/base/text.h"
#include "portcap/tools/common/snapshot_stream.h"
#include "portcap/tools/common/words.h"

namespace portcap::compare {
namespace {

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr std::size_t kMaxHosts = 1'000'000;
constexpr std::size_t kMaxListLength = std::size_t{16} << 20;
constexpr std::size_t kMaxNameLength = 255;
constexpr std::string_view kTooMany = "has more than a million names";
constexpr std::string_view kLongName = "has a name of more than 255 bytes";
constexpr std::string_view kDigits = "0123456789";

Error BadList(std::string_view pattern, std::string_view why) {
  return {.code = ErrorCode::kInvalidArgument,
          .cause = fmt::format("the host list \"{}\" {}", pattern.substr(0, 80), why),
          .remedy = "write it as gpu[01-16,20],login"};
}

// What "01-03,07" stands for.
Result<std::vector<std::string>> ExpandRanges(std::string_view ranges, std::string_view pattern) {
  std::vector<std::string> numbers;
  for (const std::string_view range : Split(ranges, ',')) {
    const std::string_view low = range.substr(0, range.find('-'));
    const auto first = ParseDigits<std::uint32_t>(low, 10);
    const auto last =
        low == range ? first : ParseDigits<std::uint32_t>(range.substr(low.size() + 1), 10);
    if (!first || !last || *last < *first) return BadList(pattern, "has a bad range");
    if (low.size() > kMaxNameLength) return BadList(pattern, kLongName);
    if (numbers.size() + (*last - *first) >= kMaxHosts) return BadList(pattern, kTooMany);
    for (std::uint64_t n = *first; n <= *last; ++n)
      numbers.push_back(fmt::format("{:0{}}", n, low.size()));
  }
  if (numbers.empty()) return BadList(pattern, "has an empty range");
  return numbers;
}

std::size_t Longest(const std::vector<std::string>& texts) {
  return std::ranges::max_element(texts, {}, &std::string::size)->size();
}

Result<void> ExpandPattern(std::string_view pattern, std::vector<std::string>& names) {
  std::vector<std::string> stems{""};
  std::string_view rest = pattern;
  for (std::size_t open = rest.find('['); open != kNowhere; open = rest.find('[')) {
    const std::size_t close = rest.find(']', open);
    if (close == kNowhere) return BadList(pattern, "lacks a ]");
    const auto numbers =
        PORTCAP_TRY(ExpandRanges(rest.substr(open + 1, close - open - 1), pattern));
    if (names.size() + stems.size() * numbers.size() > kMaxHosts) return BadList(pattern, kTooMany);
    if (Longest(stems) + open + Longest(numbers) > kMaxNameLength)
      return BadList(pattern, kLongName);
    std::vector<std::string> longer;
    for (const std::string& stem : stems) {
      for (const std::string& number : numbers) {
        longer.push_back(fmt::format("{}{}{}", stem, rest.substr(0, open), number));
      }
    }
    stems = std::move(longer);
    rest.remove_prefix(close + 1);
  }
  for (const std::string& stem : stems) {
    if (stem.size() + rest.size() > kMaxNameLength) return BadList(pattern, kLongName);
    if (names.size() == kMaxHosts) return BadList(pattern, kTooMany);
    names.push_back(stem + std::string(rest));
  }
  return {};
}

// Commas within brackets do not part names.
std::vector<std::string_view> PatternsIn(std::string_view line) {
  std::vector<std::string_view> patterns;
  bool bracketed = false;
  std::size_t start = 0;
  for (std::size_t i = 0; i <= line.size(); ++i) {
    const char c = i < line.size() ? line[i] : ' ';
    if (c == '[' || c == ']') bracketed = c == '[';
    if (std::string_view(" \t;\"'").find(c) == kNowhere && (c != ',' || bracketed)) continue;
    if (i > start) patterns.push_back(line.substr(start, i - start));
    start = i + 1;
  }
  return patterns;
}

// Without what follows a colon, as in "n1:8" or "n1:8:ifhn=n1-ib". Empty for an option.
std::string_view HostIn(std::string_view word) {
  if (IpAddress::Parse(word)) return word;
  const std::string_view host = word.substr(0, word.find(':'));
  return host.find('=') == kNowhere ? host : "";
}

Result<void> ExpandLine(std::string_view line, std::vector<std::string>& names) {
  bool named = false;
  for (const std::string_view word : PatternsIn(line.substr(0, line.find('#')))) {
    const std::string_view host = HostIn(word);
    // After a name, a number counts its slots. Alone, it is a rank that labels lines.
    const bool number = host.find_first_not_of(kDigits) == kNowhere;
    if (host.empty() || (number && named)) continue;
    named = !number;
    PORTCAP_TRY(ExpandPattern(host, names));
  }
  return {};
}

// "1-3,7", from numbers in rising order.
std::string FoldNumbers(const std::vector<std::string>& numbers) {
  const auto follows = [](const std::string& before, const std::string& after) {
    return after ==
           fmt::format("{:0{}}", *ParseDigits<std::uint32_t>(before, 10) + 1, before.size());
  };
  std::vector<std::string> runs;
  for (auto first = numbers.begin(); first != numbers.end();) {
    auto last = first;
    while (last + 1 != numbers.end() && follows(*last, last[1])) ++last;
    runs.push_back(first == last ? *first : *first + "-" + *last);
    first = last + 1;
  }
  return Join(runs, ",");
}

// An IPv4 address has no domain.
std::string ShortName(const std::string& name) {
  return IpAddress::Parse(name) ? name : name.substr(0, name.find('.'));
}

// `stem` gives the start of a name, whose last number is the one that counts.
std::string Fold(std::span<const std::string> names, std::string (*stem)(const std::string&)) {
  constexpr std::size_t kMaxDigits = 9;
  // By the text before and after that number.
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> families;
  std::vector<std::string> folded;
  for (const std::string& name : names) {
    const std::size_t end = stem(name).find_last_of(kDigits) + 1;
    const std::size_t start = end == 0 ? 0 : name.find_last_not_of(kDigits, end - 1) + 1;
    if (end == 0 || end - start > kMaxDigits) {
      folded.push_back(name);
    } else {
      families[{name.substr(0, start), name.substr(end)}].push_back(
          name.substr(start, end - start));
    }
  }
  for (auto& [around, numbers] : families) {
    std::ranges::sort(numbers, [](const std::string& a, const std::string& b) {
      return a.size() != b.size() ? a.size() < b.size() : a < b;
    });
    folded.push_back(around.first +
                     (numbers.size() == 1 ? numbers.front() : "[" + FoldNumbers(numbers) + "]") +
                     around.second);
  }
  std::ranges::sort(folded);
  return Join(folded, ",");
}

}  // namespace

Result<std::vector<std::string>> ExpandHosts(std::string_view text) {
  if (text.size() > kMaxListLength) return BadList(text, "is larger than 16 MiB");
  std::vector<std::string> names;
  std::string plain = cli::WithoutEscapes(text);
  std::ranges::replace(plain, '\r', '\n');
  for (std::string_view rest = plain; !rest.empty();)
    PORTCAP_TRY(ExpandLine(Trim(TakeLine(rest)), names));
  if (names.empty()) return BadList(Trim(text), "names no host");
  return names;
}

std::string FoldHosts(std::span<const std::string> names) { return Fold(names, ShortName); }

std::string FoldPorts(std::span<const std::string> names) {
  return Fold(names, [](const std::string& name) { return name.substr(0, name.rfind('/')); });
}

std::vector<std::string> SilentHosts(std::span<const std::string> expected,
                                     std::span<const NamedSnapshot> members) {
  std::set<std::string> whole;
  std::set<std::string> shortened;
  for (const NamedSnapshot& member : members) {
    for (const std::string& alias : member.aliases) {
      whole.insert(cli::Lower(alias));
      shortened.insert(ShortName(cli::Lower(alias)));
    }
  }
  std::vector<std::string> silent;
  std::set<std::string> seen;
  for (const std::string& given : expected) {
    // "pod/web-1" from kubectl, and "root@node7" for ssh.
    const std::string name = cli::Lower(given.substr(given.find_last_of("/@") + 1));
    const bool heard =
        whole.contains(name) || shortened.contains(name) || whole.contains(ShortName(name));
    if (!heard && seen.insert(name).second) silent.push_back(given);
  }
  return silent;
}

}  // namespace portcap::compare
