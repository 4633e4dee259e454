#pragma once

#include <cstdlib>
#include <stdexcept>
#include <string>

#include "portcap/base/text.h"

namespace portcap {

// A number from the environment, such as a seed. Anything else there ends the test.
template <std::integral T>
T Setting(const char* name, T usual) {
  const char* text = std::getenv(name);
  if (text == nullptr) return usual;
  if (const std::optional<T> number = ParseNumber<T>(text)) return *number;
  throw std::runtime_error(std::string(name) + " is \"" + text + "\"; set it to a whole number");
}

}  // namespace portcap
