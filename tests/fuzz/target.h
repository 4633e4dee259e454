#pragma once

#include <source_location>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "portcap/base/bytes.h"
#include "portcap/base/result.h"

// What libFuzzer and the property test both run. docs/fuzzing.md lists the targets.
namespace portcap::fuzz {

// Made of words and lines, or not.
enum class Form { kText, kBinary };

struct Target {
  std::string_view name;
  Form form;
  // Takes any bytes, and throws if a property does not hold.
  void (*run)(std::string_view input);
  // Valid inputs. Samples are read from the top of the source tree.
  std::vector<std::string> (*seeds)();
};

// For the initializer of a global.
bool Register(const Target& target);
std::span<const Target> Targets();

void Require(bool holds, std::string_view property,
             std::source_location where = std::source_location::current());

// Whether it succeeded. An error must give a cause and a remedy.
template <typename T, typename E>
bool Succeeded(const Result<T, E>& result,
               std::source_location where = std::source_location::current()) {
  if (result) return true;
  Require(!result.error().cause.empty(), "an error has a cause", where);
  Require(!result.error().remedy.empty(), "an error has a remedy", where);
  return false;
}

std::string Sample(std::string_view path);

// An input as a sequence of values. Beyond its end, all are zero or empty.
class ScriptReader {
 public:
  explicit ScriptReader(std::string_view input) : rest_(std::as_bytes(std::span(input))) {}

  bool done() const { return rest_.empty(); }

  template <Plain T>
  T Take() {
    return Load<T>(Next(sizeof(T)));
  }

  // An enum of one byte that ends in kCount.
  template <typename Enum>
  Enum Choose() {
    return static_cast<Enum>(Take<std::uint8_t>() % static_cast<unsigned>(Enum::kCount));
  }

  // A length of 16 bits, and as many bytes. They are a copy, so that ASan sees a read beyond them.
  Bytes TakeBytes() {
    const ByteView bytes = Next(Take<std::uint16_t>());
    return {bytes.begin(), bytes.end()};
  }

 private:
  ByteView Next(std::size_t size) {
    const ByteView next = rest_.first(std::min(size, rest_.size()));
    rest_ = rest_.subspan(next.size());
    return next;
  }

  ByteView rest_;
};

// What a ScriptReader takes back as these values.
template <typename... Values>
std::string Script(const Values&... values) {
  std::string script;
  const auto add = [&](ByteView bytes) {
    for (const std::byte byte : bytes) script += static_cast<char>(byte);
  };
  const auto put = [&]<typename T>(const T& value) {
    if constexpr (std::same_as<T, Bytes>) {
      add(BytesOf(static_cast<std::uint16_t>(value.size())));
      add(value);
    } else {
      add(BytesOf(value));
    }
  };
  (put(values), ...);
  return script;
}

}  // namespace portcap::fuzz
