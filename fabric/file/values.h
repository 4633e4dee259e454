#pragma once

#include <concepts>
#include <string>
#include <vector>

#include "portcap/addr/address.h"
#include "portcap/base/clock.h"
#include "portcap/base/names.h"
#include "portcap/fabric/file/node.h"

// Each of these reads one kind of value from a Node, or makes a function that does.
namespace portcap::fabric::file {

Result<bool> AsFlag(const Node& node);
Result<std::string> AsText(const Node& node);
Result<double> AsChance(const Node& node);
Result<Duration> AsTime(const Node& node);
Result<Pkey> AsPkey(const Node& node);
Result<IpAddress> AsAddress(const Node& node);       // One that a host or a router may hold.
Result<Prefix> AsAddressInSubnet(const Node& node);  // Likewise.
Result<std::string> AsName(const Node& node);        // Of a host or a wire.
Result<std::string> AsNetdevName(const Node& node);

bool IsDeviceName(std::string_view name);
bool IsNetdevName(std::string_view name);

// Empty if it is something else.
std::string_view TextIn(const Node& node);
std::optional<double> NumberIn(const Node& node);

Result<std::int64_t> AsIntegerIn(const Node& node, std::int64_t least, std::int64_t most);

template <std::integral T>
auto AsInteger(T least, T most) {
  return [=](const Node& node) -> Result<T> {
    return static_cast<T>(PORTCAP_TRY(
        AsIntegerIn(node, static_cast<std::int64_t>(least), static_cast<std::int64_t>(most))));
  };
}

// The position of its text among `names`.
Result<std::size_t> AsPositionIn(const Node& node, std::span<const std::string_view> names);

// The same for lower-case words, which it takes in any case: `portcap ports` itself writes "RoCE".
Result<std::size_t> AsKeywordIn(const Node& node, std::span<const std::string_view> words);

template <NamedEnum Enum>
std::vector<Enum> AllOf() {
  std::vector<Enum> values;
  for (const auto& named : NamesOf(Enum{})) values.push_back(named.first);
  return values;
}

template <NamedEnum Enum>
std::vector<std::string_view> NameEach(const std::vector<Enum>& values) {
  std::vector<std::string_view> names;
  names.reserve(values.size());
  for (const Enum value : values) names.push_back(NameOf(value));
  return names;
}

template <NamedEnum Enum>
auto AsOneOf(std::vector<Enum> choices = AllOf<Enum>()) {
  return [choices = std::move(choices)](const Node& node) -> Result<Enum> {
    return choices[PORTCAP_TRY(AsKeywordIn(node, NameEach(choices)))];
  };
}

}  // namespace portcap::fabric::file
