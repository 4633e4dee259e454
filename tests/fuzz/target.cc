#include "portcap/tests/fuzz/target.h"

#include <fmt/core.h>

#include <stdexcept>

#include "portcap/base/file.h"

namespace portcap::fuzz {
namespace {

std::vector<Target>& Registry() {
  static std::vector<Target> targets;
  return targets;
}

}  // namespace

bool Register(const Target& target) {
  Registry().push_back(target);
  return true;
}

std::span<const Target> Targets() { return Registry(); }

void Require(bool holds, std::string_view property, std::source_location where) {
  if (holds) return;
  throw std::logic_error(
      fmt::format("{}:{}: it is not so that {}", where.file_name(), where.line(), property));
}

std::string Sample(std::string_view path) {
  Result<std::string> text = ReadFile(path);
  if (!text) throw std::runtime_error(text.error().cause);
  return *std::move(text);
}

}  // namespace portcap::fuzz
