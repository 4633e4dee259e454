#include "portcap/fabric/file/toml.h"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>

namespace portcap::fabric::file {
namespace {

// Of brackets, and of the dots in one key. The format itself needs 8.
constexpr int kDeepest = 16;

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

// toml++ builds and frees nested tables by recursion, and puts no limit on dotted keys.
Result<void> CheckDepth(std::string_view text, std::string_view name) {
  int brackets = 0;
  int dots = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"' || c == '\'') at += StringLength(text.substr(at)) - 1;
    if (c == '#') at = std::min(text.find('\n', at), text.size()) - 1;
    if (c == '[' || c == '{') ++brackets;
    if (c == ']' || c == '}') --brackets;
    if (c == '.') ++dots;
    if (c == '\n' || c == '=' || c == ',') dots = 0;
    if (std::max(brackets, dots) <= kDeepest) continue;
    const auto line = static_cast<std::size_t>(std::ranges::count(text.substr(0, at), '\n')) + 1;
    return Node{.file = name, .line = line}.Refuse(
        fmt::format("this is nested more than {} deep", kDeepest),
        "look for brackets that were left open, and for text without its quotes");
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
  PORTCAP_TRY(CheckDepth(text, name));
  try {
    return Convert(toml::parse(text), "file", name);
  } catch (const toml::parse_error& error) {
    return Node{.file = name, .line = error.source().begin.line}.Refuse(
        fmt::format("this is not TOML: {}", error.description()),
        "write TOML 1.0, saved as UTF-8; names, addresses and times go in \"straight quotes\"");
  }
}

}  // namespace portcap::fabric::file
