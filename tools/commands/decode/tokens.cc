#include "portcap/tools/commands/decode/tokens.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <vector>

#include "portcap/base/text.h"
#include "portcap/tools/common/words.h"

namespace portcap::decode {
namespace {

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsLetter(char c) { return c >= 'a' && c <= 'z'; }

std::optional<int> ToNumber(std::string_view word) {
  const std::optional<std::int64_t> number = ParseNumber<std::int64_t>(word);
  if (!number || *number < INT32_MIN || *number > UINT32_MAX) return std::nullopt;
  return static_cast<int>(*number);
}

std::optional<int> NumberAt(std::string_view words) {
  return ToNumber(words.substr(0, words.find(' ')));
}

// A hash of how the first word opens.
std::size_t OpeningOf(std::string_view words) {
  std::size_t hash = 0;
  for (const char c : words.substr(0, 4)) {
    if (c == ' ') break;
    hash = hash * 37 + static_cast<unsigned char>(c);
  }
  return hash % 1024;
}

// The longest first, as "no such device" opens "no such device or address".
std::vector<std::pair<std::string, int>> ErrnoPhrases() {
  std::vector<std::pair<std::string, int>> phrases;
  for (int code = 1; code <= EHWPOISON; ++code) {
    for (const char* phrase : {strerrorname_np(code), strerrordesc_np(code)}) {
      if (phrase != nullptr) phrases.emplace_back(Tokens(phrase).text(), -code);
    }
  }
  std::ranges::sort(phrases, std::greater(), [](const auto& p) { return p.first.size(); });
  return phrases;
}

}  // namespace

Tokens::Tokens(std::string_view line) {
  const std::string lower = cli::Lower(line) + ' ';
  for (std::size_t i = 0; i < lower.size(); ++i) {
    const char c = lower[i];
    const bool between_words = words_.back() == ' ';
    const bool sign = c == '-' && between_words && IsDigit(lower[i + 1]);
    // "10%" is never a status, so it must not read as a number.
    const bool share = c == '%' && IsDigit(words_.back());
    if (c == '\x1b' && lower[i + 1] == '[') {
      i = std::min(lower.find_first_not_of("0123456789;", i + 2), lower.size() - 2);
    } else if (IsDigit(c) || IsLetter(c) || sign || share) {
      words_ += c;
      names_ += c;
    } else if (!between_words) {
      words_ += ' ';
      names_ += c == '_' && (IsDigit(lower[i + 1]) || IsLetter(lower[i + 1])) ? '_' : ' ';
    }
  }
  for (std::size_t at = 0; at + 1 < words_.size(); at = words_.find(' ', at + 1)) {
    openings_.set(OpeningOf(std::string_view(words_).substr(at + 1)));
  }
}

std::vector<std::string_view> Tokens::Names() const { return Split(Trim(names_), ' '); }

std::string_view Tokens::text() const { return Trim(words_); }

std::size_t Tokens::Find(std::string_view phrase, std::size_t from) const {
  if (!openings_[OpeningOf(phrase)]) return std::string::npos;
  for (std::size_t at = words_.find(phrase, from + 1); at != std::string::npos;
       at = words_.find(phrase, at + 1)) {
    if (words_[at - 1] == ' ' && words_[at + phrase.size()] == ' ') return at - 1;
  }
  return std::string::npos;
}

bool Tokens::HasAny(std::initializer_list<std::string_view> phrases) const {
  return std::ranges::any_of(phrases, [&](std::string_view phrase) { return Has(phrase); });
}

std::optional<Tokens> Tokens::After(std::string_view phrase) const {
  const std::size_t at = Find(phrase);
  if (at == std::string::npos) return std::nullopt;
  Tokens rest;
  rest.words_ = words_.substr(at + phrase.size() + 1);
  rest.names_ = ' ' + names_.substr(at + phrase.size() + 2);
  rest.openings_ = openings_;
  return rest;
}

std::optional<int> Tokens::LeadingNumber() const { return NumberAt(text()); }

std::optional<Tokens> Tokens::AfterFirstWord() const {
  return After(text().substr(0, text().find(' ')));
}

std::optional<int> Tokens::FirstNumber() const {
  for (std::size_t at = 0; at + 1 < words_.size(); at = words_.find(' ', at + 1)) {
    if (const auto number = NumberAt(std::string_view(words_).substr(at + 1))) return number;
  }
  return std::nullopt;
}

std::optional<int> Tokens::NumberAfter(std::initializer_list<std::string_view> phrases) const {
  for (const std::string_view phrase : phrases) {
    for (std::size_t at = Find(phrase); at != std::string::npos; at = Find(phrase, at + 1)) {
      const std::string_view rest = std::string_view(words_).substr(at + phrase.size() + 2);
      if (const std::optional<int> number = NumberAt(rest)) return number;
    }
  }
  return std::nullopt;
}

std::optional<int> Tokens::NamedErrno() const {
  static const std::vector<std::pair<std::string, int>> phrases = ErrnoPhrases();
  for (const auto& [phrase, status] : phrases) {
    if (Has(phrase)) return status;
  }
  return std::nullopt;
}

}  // namespace portcap::decode
