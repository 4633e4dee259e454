#include "portcap/fabric/file/node.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "portcap/base/printable.h"
#include "portcap/base/text.h"

namespace portcap::fabric::file {
namespace {

struct Show {
  std::string operator()(Node::Table /*table*/) const { return "a table"; }
  std::string operator()(Node::List /*list*/) const { return "a list"; }
  std::string operator()(Node::Date /*date*/) const { return "a date or a time of day"; }
  std::string operator()(const std::string& text) const { return Quote(text); }
  std::string operator()(double number) const {
    const bool looks_whole = number == std::trunc(number);
    return looks_whole ? fmt::format("{:.1f}", number) : fmt::format("{}", number);
  }
  std::string operator()(auto other) const { return fmt::format("{}", other); }
};

}  // namespace

Error Node::Refuse(std::string_view cause, std::string_view remedy) const {
  return {.code = ErrorCode::kInvalidFile,
          .cause = Printable(fmt::format("{}:{}: {}", file, line, cause)),
          .remedy = Printable(remedy)};
}

Error Node::IsNot(std::string_view wanted) const {
  return Refuse(fmt::format("{} cannot be {}", key, std::visit(Show{}, value)),
                fmt::format("write {}", wanted));
}

Error Node::Lacks(std::string_view name) const {
  return Refuse(fmt::format("this {} has no {}", key, name), fmt::format("add {} = ...", name));
}

Result<void> Node::Allow(std::string_view what, std::span<const std::string_view> keys) const {
  const auto known = [&] { return ListOf({keys.begin(), keys.end()}, "and"); };
  if (!std::holds_alternative<Table>(value)) return IsNot("a table; its keys are " + known());
  for (const Node& child : children) {
    if (std::ranges::count(keys, child.key) > 0) continue;
    return child.Refuse(fmt::format("{} is not a key of {}", Quote(child.key), what),
                        "check its spelling and its place; the keys here are " + known());
  }
  return {};
}

const Node* Node::Find(std::string_view name) const {
  const auto found = std::ranges::find(children, name, &Node::key);
  return found == children.end() ? nullptr : &*found;
}

const Node& Node::At(std::string_view name) const {
  const Node* child = Find(name);
  return child != nullptr ? *child : *this;
}

Result<std::span<const Node>> Node::Items(std::string_view name, std::size_t most) const {
  const Node* list = Find(name);
  if (list == nullptr) return std::span<const Node>();
  if (std::holds_alternative<Table>(list->value)) {
    return list->IsNot("a list: start each entry with a header in [[double brackets]]");
  }
  if (!std::holds_alternative<List>(list->value)) {
    return list->IsNot(fmt::format("a list: {} = [...]", name));
  }
  if (list->children.size() > most) {
    return list->children[most].Refuse(
        fmt::format("{} has {} entries", name, list->children.size()),
        fmt::format("give at most {}", most));
  }
  return std::span(list->children);
}

std::string Quote(std::string_view text) {
  constexpr std::size_t kMaxLength = 80;
  return fmt::format("\"{}{}\"", Printable(text.substr(0, kMaxLength)),
                     text.size() > kMaxLength ? "..." : "");
}

std::string ListOf(std::vector<std::string> names, std::string_view last) {
  constexpr std::size_t kMaxNames = 24;
  if (names.size() < 2) return names.empty() ? "none" : names.front();
  const std::size_t shown = std::min(names.size(), kMaxNames) - 1;
  const std::size_t rest = names.size() - shown;
  const std::string end = rest == 1 ? names.back() : fmt::format("{} more", rest);
  names.resize(shown);
  return fmt::format("{} {} {}", Join(names, ", "), last, end);
}

}  // namespace portcap::fabric::file
