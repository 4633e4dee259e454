#pragma once

#include <functional>
#include <string>
#include <vector>

#include "portcap/base/json.h"

// Anything with a JSON layout as a flat list, so that a field added later is compared unasked.
namespace portcap::compare {

// The value of an object or a list, whose members follow it.
inline constexpr const char* kPresent = "present";

struct Leaf {
  std::vector<std::string> path;  // Keys and indexes. Never empty.
  std::string value;
};

// All but the nulls.
std::vector<Leaf> Flatten(const std::function<void(Json&)>& describe);

template <typename T>
std::vector<Leaf> LeavesOf(T value) {
  return Flatten([&](Json& json) { Describe(json, value); });
}

}  // namespace portcap::compare
