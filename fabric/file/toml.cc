#include "portcap/fabric/file/toml.h"

// Compiled in, since Debian has no static library of it.
#undef TOML_SHARED_LIB
#undef TOML_HEADER_ONLY

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>

namespace portcap::fabric::file {
namespace {

// Of brackets, and of the dots in one key. The format itself needs 8. toml++ builds and frees
// nested tables by recursion, and puts no limit on dotted keys.
constexpr int kMaxDepth = 16;

// toml++ takes some hundred bytes for each. They are counted by the punctuation that makes them.
constexpr int kMaxValues = 2'000'000;

// Headers and dotted keys. toml++ searches a list of those before for each that it meets again.
constexpr int kMaxTables = 400'000;

// The length of the string that starts `text`, quotes included.
std::size_t StringLength(std::string_view text) {
  const char quote = text.front();
  const std::string triple(3, quote);
  const std::string_view mark = text.substr(0, text.starts_with(triple) ? triple.size() : 1);
  std::size_t end = mark.size();
  while (end < text.size() && !text.substr(end).starts_with(mark)) {
    if (mark != triple && text[end] == '\n') return end;
    end += quote == '"' && text[end] == '\\' ? 2U : 1U;
  }
  // A multi-line string may end in quotes of its own.
  return std::min(mark == triple ? text.find_first_not_of(quote, end) : end + 1, text.size());
}

// Of what lies outside strings and comments.
class Tally {
 public:
  void Add(char c) {
    if (c == '[' ? brackets_ == 0 && !in_value_ : c == '=' && dots_ > 0) ++tables_;
    if (std::string_view(",.=[{").find(c) != std::string_view::npos) ++values_;
    if (c == '[' || c == '{') ++brackets_;
    if (c == ']' || c == '}') --brackets_;
    if (c == '.') ++dots_;
    if (c == '\n' || c == '=' || c == ',') dots_ = 0;
    if (c == '\n' || c == '=') in_value_ = c == '=';
  }

  // The error has no place yet.
  Result<void> Check() const {
    if (std::max(brackets_, dots_) > kMaxDepth) {
      return Error{
          .cause = fmt::format("this is nested more than {} deep", kMaxDepth),
          .remedy = "look for brackets that were left open, and for text without its quotes"};
    }
    if (values_ > kMaxValues) return TooMany(kMaxValues, "values");
    if (tables_ > kMaxTables) return TooMany(kMaxTables, "headers and dotted keys");
    return {};
  }

 private:
  static Error TooMany(int most, std::string_view what) {
    return {.cause = fmt::format("this file has more than {} {}", most, what),
            .remedy = "describe a smaller fabric"};
  }

  int brackets_ = 0;
  int dots_ = 0;
  int values_ = 0;
  int tables_ = 0;
  bool in_value_ = false;
};

Result<void> CheckSize(std::string_view text, std::string_view name) {
  Tally tally;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"' || c == '\'') at += StringLength(text.substr(at)) - 1;
    if (c == '#') at = std::min(text.find('\n', at), text.size()) - 1;
    tally.Add(c);
    const Result<void> fits = tally.Check();
    if (fits) continue;
    const auto line = static_cast<std::size_t>(std::ranges::count(text.substr(0, at), '\n')) + 1;
    return Node{.file = name, .line = line}.Refuse(fits.error().cause, fits.error().remedy);
  }
  return {};
}

Node Convert(const toml::node& source, std::string_view key, std::string_view file) {
  Node node{.file = file, .line = source.source().begin.line, .key = std::string(key)};
  source.visit([&]<typename T>(const T& typed) {
    if constexpr (toml::is_table<T>) {
      for (const auto& [name, child] : typed) node.children.push_back(Convert(child, name, file));
      std::ranges::sort(node.children, {}, [](const Node& n) { return std::tie(n.line, n.key); });
    } else if constexpr (toml::is_array<T>) {
      node.value = Node::List{};
      for (const toml::node& item : typed) node.children.push_back(Convert(item, key, file));
    } else if constexpr (toml::is_chronological<T>) {
      node.value = Node::Date{};
    } else {
      node.value = typed.get();
    }
  });
  return node;
}

}  // namespace

Result<Node> ParseToml(std::string_view text, std::string_view name) {
  PORTCAP_TRY(CheckSize(text, name));
  try {
    return Convert(toml::parse(text), "file", name);
  } catch (const toml::parse_error& error) {
    return Node{.file = name, .line = error.source().begin.line}.Refuse(
        fmt::format("this is not TOML: {}", error.description()),
        "write TOML 1.0, saved as UTF-8; names, addresses and times go in \"straight quotes\"");
  }
}

}  // namespace portcap::fabric::file
