#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "portcap/base/names.h"
#include "portcap/base/result.h"

namespace portcap {

// A position in a JSON document that is being written or read. A type's layout is given once, for
// both directions, by a function beside it:
//
//   void Describe(Json& json, Point& point) { json.Field("x", point.x); ... }
//
// Numbers, strings, named enums, optionals, vectors and maps are built in, and so is a type with
// ToString() and a static Parse(). Reading ignores unknown keys, and takes a missing one as null.
class Json {
 public:
  using Visit = std::function<void()>;

  virtual ~Json() = default;

  template <typename T>
  void Field(std::string_view key, T& value) {
    Member(key, [&] { Describe(*this, value); });
  }

  // A key that is there for people and scripts: written, never read.
  template <typename T>
  void Derived(std::string_view key, T value) {
    if (!reading()) Field(key, value);
  }

  // The keys that open a stored document. Reading refuses another kind, or a newer schema.
  void Header(std::string_view kind, int schema);

  // Refuses the value at this position. The first refusal is the one reported.
  virtual void Refuse(std::string_view why) = 0;

  // The rest serves the built-in descriptions. Each takes what there is to write, and returns or
  // stores what there is to read.
  virtual bool reading() const = 0;
  virtual void Scalar(bool& value) = 0;
  virtual void Scalar(std::int64_t& value) = 0;
  virtual void Scalar(double& value) = 0;
  virtual void Scalar(std::string& value) = 0;
  virtual bool Present(bool present) = 0;
  virtual std::size_t Array(std::size_t size) = 0;
  virtual void Element(std::size_t index, const Visit& visit) = 0;
  virtual std::vector<std::string> Object(std::vector<std::string> keys) = 0;
  virtual void Member(std::string_view key, const Visit& visit) = 0;

  // A value that is a string in JSON. `parse` returns an optional.
  template <typename T, typename Parse>
  void Text(T& value, std::string text, Parse parse) {
    Scalar(text);
    if (!reading()) return;
    if (auto parsed = parse(text)) {
      value = *std::move(parsed);
    } else {
      Refuse("cannot be \"" + text.substr(0, 80) + "\"");
    }
  }
};

inline void Describe(Json& json, bool& value) { json.Scalar(value); }
inline void Describe(Json& json, double& value) { json.Scalar(value); }
inline void Describe(Json& json, std::string& value) { json.Scalar(value); }
void Describe(Json& json, Error& error);

template <std::integral T>
void Describe(Json& json, T& value) {
  auto wide = static_cast<std::int64_t>(value);
  json.Scalar(wide);
  if (!std::in_range<T>(wide)) json.Refuse("is out of range");
  value = static_cast<T>(wide);
}

template <NamedEnum T>
void Describe(Json& json, T& value) {
  json.Text(value, std::string(NameOf(value)), FromName<T>);
}

template <typename T>
  requires requires(T value) { T::Parse(value.ToString()); }
void Describe(Json& json, T& value) {
  json.Text(value, value.ToString(), T::Parse);
}

template <typename T>
void Describe(Json& json, std::optional<T>& value) {
  if (!json.Present(value.has_value())) return;
  Describe(json, value ? *value : value.emplace());
}

template <typename T>
void Describe(Json& json, std::vector<T>& values) {
  const std::size_t size = json.Array(values.size());
  for (std::size_t i = 0; i < size; ++i) {
    json.Element(i, [&] { Describe(json, i < values.size() ? values[i] : values.emplace_back()); });
  }
}

template <typename T>
void Describe(Json& json, std::map<std::string, T>& values) {
  std::vector<std::string> keys;
  keys.reserve(values.size());
  for (const auto& entry : values) keys.push_back(entry.first);
  for (const std::string& key : json.Object(std::move(keys))) json.Field(key, values[key]);
}

enum class JsonLayout { kIndented, kOneLine };

// ASCII, ending in a newline.
std::string WriteJson(const std::function<void(Json&)>& describe,
                      JsonLayout layout = JsonLayout::kIndented);

// `name` says where the text came from, and `remedy` how to get a good one.
Result<void> ReadJson(std::string_view text, std::string_view name, std::string_view remedy,
                      const std::function<void(Json&)>& describe);

}  // namespace portcap
