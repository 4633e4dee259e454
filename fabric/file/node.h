#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "portcap/base/result.h"

namespace portcap::fabric::file {

// A value in a file. It knows its place, so whoever finds fault with it can say where.
struct Node {
  struct List {};
  struct Table {};
  struct Date {};

  std::string_view file;
  std::size_t line = 0;
  std::string key;  // The items of a list have the list's.
  std::variant<Table, List, Date, bool, std::int64_t, double, std::string> value;
  std::vector<Node> children;  // Of a table or a list, in the file's order.

  // "FILE:LINE: cause".
  Error Refuse(std::string_view cause, std::string_view remedy) const;

  // `wanted` completes "it must be ...".
  Error IsNot(std::string_view wanted) const;

  // Checks that this is a table, and has no other keys. `what` completes "... has no key".
  Result<void> Allow(std::string_view what, std::span<const std::string_view> keys) const;
  Result<void> Allow(std::string_view what, std::initializer_list<std::string_view> keys) const {
    return Allow(what, std::span(keys));
  }

  // Null if the key is absent.
  const Node* Find(std::string_view name) const;

  // The key's value, or else this table: the nearest place to blame.
  const Node& At(std::string_view name) const;

  // The items of a list, of which an absent one has none.
  Result<std::span<const Node>> Items(std::string_view name, std::size_t most) const;

  // In these three, `convert` makes a Result from a Node. values.h has such functions.
  template <typename Convert>
  std::invoke_result_t<Convert, const Node&> Need(std::string_view name,
                                                  const Convert& convert) const {
    const Node* child = Find(name);
    if (child == nullptr) return Lacks(name);
    return convert(*child);
  }

  // Leaves `target` as it is if the key is absent.
  template <typename T, typename Convert>
  Result<void> Read(std::string_view name, T& target, const Convert& convert) const {
    if (const Node* child = Find(name)) target = PORTCAP_TRY(convert(*child));
    return {};
  }

  template <typename T, typename Convert>
  Result<void> ReadList(std::string_view name, std::size_t most, std::vector<T>& target,
                        const Convert& convert) const {
    for (const Node& item : PORTCAP_TRY(Items(name, most))) {
      target.push_back(PORTCAP_TRY(convert(item)));
    }
    return {};
  }

  Error Lacks(std::string_view name) const;
};

// In double quotes, and cut short if it is long.
std::string Quote(std::string_view text);

// "a, b or c", with `last` before the last. A long list is cut short.
std::string ListOf(std::vector<std::string> names, std::string_view last);

}  // namespace portcap::fabric::file
