#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <variant>

#include "portcap/base/result.h"

// JSON's text, for json.cc. Only this unit knows the library that parses and escapes it.
namespace portcap {

// A parsed document, at 24 bytes a value. The library's own tree takes several times that, and
// allocates while it is destroyed, so that running out of memory would abort.
class JsonTree {
 public:
  static constexpr std::size_t kMaxDepth = 64;
  static constexpr std::size_t kMaxEntries = std::size_t{1} << 22;  // Of one list or object.
  static constexpr std::size_t kMaxValues = std::size_t{1} << 25;

  // Neighbours among the tree's characters or its values.
  struct Run {
    std::uint32_t first = 0;
    std::uint32_t size = 0;
  };
  struct String : Run {};
  struct List : Run {};
  struct Object : Run {};  // Sorted by key.

  struct Value {
    String key;
    // Only a number beyond the signed range is unsigned.
    std::variant<std::nullptr_t, bool, std::int64_t, std::uint64_t, double, String, List, Object>
        content;
  };

  // The error has a remedy only if the text is beyond a limit.
  static Result<JsonTree> Parse(std::string_view text);

  const Value& root() const { return values_.back(); }
  const Value& At(Run run, std::size_t index) const { return values_[run.first + index]; }
  const Value* Find(Object object, std::string_view key) const;  // Null if there is none.
  std::string_view TextOf(String string) const {
    return std::string_view(characters_).substr(string.first, string.size);
  }

 private:
  class Builder;

  std::deque<Value> values_;
  std::string characters_;
};

// In ASCII. Bytes that are not UTF-8 become U+FFFD, and a number that is not finite becomes null.
void AppendJson(std::string& out, std::string_view text);
void AppendJson(std::string& out, double number);

}  // namespace portcap
