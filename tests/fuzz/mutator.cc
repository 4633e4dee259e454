#include "portcap/tests/fuzz/mutator.h"

#include <set>

#include "portcap/base/rng.h"
#include "portcap/base/text.h"

namespace portcap::fuzz {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kSeparators = " \t\n,:=[]{}()";

constexpr std::string_view kExtremeNumbers =
    "0 1 -1 254 255 256 65535 65536 2147483647 -2147483648 2147483648 4294967295 4294967296 "
    "9223372036854775807 -9223372036854775808 18446744073709551615 0x7fffffff -0.0 0.5 1e308 1e999";
constexpr std::string_view kExtremeWords =
    R"(null true false [] {} nan inf "" "/" "\u0000" "\u001b[2J" "0.0.0.0" "0.0.0.0/0" "::" "::/0" )"
    R"("::ffff:192.0.2.1" "fe80::1" "fe80::1/64" "224.0.0.1" "255.255.255.255/32" "0x0000" "168h")";
constexpr std::string_view kExtremeBytes[] = {"\0"sv,
                                              "\1",
                                              "\x7f",
                                              "\x80",
                                              "\xff",
                                              "\xff\xff",
                                              "\0\0\0\0"sv,
                                              "\xff\xff\xff\x7f",
                                              "\xff\xff\xff\xff"};

// Strings in quotes, and runs between separators. In JSON and TOML, the keys are left out.
std::vector<std::string_view> ValuesIn(std::string_view text) {
  std::vector<std::string_view> values;
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(kSeparators), text.size()));
    if (text.empty()) return values;
    const bool quoted = text.front() == '"';
    const std::size_t end =
        quoted ? std::min(text.find('"', 1), text.size() - 1) + 1 : text.find_first_of(kSeparators);
    const std::string_view value = text.substr(0, end);
    text.remove_prefix(value.size());
    if (!text.starts_with(quoted ? ":" : " =")) values.push_back(value);
  }
}

// Some bytes, or one to eight whole lines.
std::string_view PieceOf(std::string_view text, Form form, Rng& rng) {
  if (form == Form::kBinary) {
    const std::size_t start = rng.Below(text.size());
    return text.substr(start, 1 + rng.Below(rng.Below(2) == 0 ? 4 : text.size()));
  }
  text.remove_prefix(text.rfind('\n', rng.Below(text.size())) + 1);
  std::size_t end = 0;
  for (std::size_t lines = 1 + rng.Below(1 + rng.Below(8)); lines > 0; --lines) {
    end = std::min(text.find('\n', end), text.size()) + 1;
  }
  return text.substr(0, end);
}

std::string Replaced(std::string_view text, std::string_view part, std::string_view with) {
  const auto start = static_cast<std::size_t>(part.data() - text.data());
  return std::string(text).replace(start, part.size(), with);
}

}  // namespace

Mutator::Mutator(Form form, std::vector<std::string> seeds)
    : form_(form), seeds_(std::move(seeds)) {
  std::set<std::string_view> words;
  for (const std::string_view word : Split(kExtremeWords, ' ')) words.insert(word);
  for (const std::string& seed : seeds_) {
    for (const std::string_view word : ValuesIn(seed)) words.insert(word);
  }
  words_.assign(words.begin(), words.end());
}

std::string Mutator::Alter(std::string_view text, std::uint32_t seed) const {
  Rng rng(seed);
  const std::string_view piece = PieceOf(text, form_, rng);
  switch (rng.Below(10)) {
    case 0:
      return Replaced(text, piece, "");
    case 1:
      return Replaced(text, piece.substr(0, 0), PieceOf(text, form_, rng));
    case 2:
      return Replaced(text, piece.substr(0, 0), PieceOf(rng.Pick(seeds_), form_, rng));
    default:
      break;
  }

  const auto values = form_ == Form::kText ? ValuesIn(text) : std::vector<std::string_view>();
  if (values.empty() || rng.Below(16) == 0) {
    const std::string any(1, static_cast<char>(rng.Below(256)));
    const std::string_view bytes = rng.Below(2) == 0 ? any : rng.Pick(kExtremeBytes);
    return Replaced(text, text.substr(rng.Below(text.size()), bytes.size()), bytes);
  }

  // Mostly by a value that looks alike: the dictionary is sorted.
  const std::string_view value = rng.Pick(values);
  if (ParseNumber<std::int64_t>(value) && rng.Below(2) == 0) {
    return Replaced(text, value, rng.Pick(Split(kExtremeNumbers, ' ')));
  }
  if (value == "true" || value == "false") {
    return Replaced(text, value, value == "true" ? "false" : "true");
  }
  if (rng.Below(4) == 0) return Replaced(text, value, "null");
  const auto place =
      static_cast<std::size_t>(std::ranges::lower_bound(words_, value) - words_.begin());
  const std::size_t reach = rng.Below(2) == 0 ? 8 : words_.size();
  const std::size_t other = place + words_.size() - reach / 2 + rng.Below(reach);
  return Replaced(text, value, words_[other % words_.size()]);
}

std::string Mutator::Generate(std::uint32_t seed) const {
  Rng rng(seed);
  std::string input = rng.Pick(seeds_);
  do {
    input = Alter(input, static_cast<std::uint32_t>(rng.Below(UINT32_MAX)));
  } while (rng.Below(2) == 0);
  return input;
}

}  // namespace portcap::fuzz
