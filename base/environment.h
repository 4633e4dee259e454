#pragma once

#include <cstdlib>
#include <map>
#include <string>

namespace portcap {

// Environment variables, by name.
using Variables = std::map<std::string, std::string>;

// An environment variable's value. Empty if it is not set.
inline std::string GetEnv(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace portcap
