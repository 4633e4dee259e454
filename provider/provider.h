#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <optional>
#include <type_traits>

// A provider is a source of verbs objects. It is asked for each interface by GUID, through one C
// function, so that a new interface never breaks an old provider or an old caller.
namespace portcap {

// Names one version of one interface. An interface never changes; a new version has a new GUID.
struct InterfaceGuid {
  std::array<std::uint8_t, 16> bytes;

  bool operator==(const InterfaceGuid&) const = default;
};

struct PortName {
  const char* device;
  int number;
};

// Returns the interface's table, or null for "unsupported": a GUID that the provider does not know,
// or an interface that this port lacks. `port` lasts only for the call.
using QueryInterfaceFunction = const void*(void* self, const InterfaceGuid* guid,
                                           const PortName* port);

// An interface is a struct of function pointers with a `kGuid`. Each member has a default, which is
// usually this: it fails with EOPNOTSUPP, as a result and in errno.
struct Unsupported {
  template <typename R, typename... Arguments>
  using Slot = R (*)(Arguments...);

  template <typename R, typename... Arguments>
  constexpr operator Slot<R, Arguments...>() const {  // NOLINT(google-explicit-constructor)
    return [](Arguments...) -> R {
      errno = EOPNOTSUPP;
      if constexpr (std::is_pointer_v<R>) return nullptr;
      if constexpr (std::is_integral_v<R>) return EOPNOTSUPP;
    };
  }
};

// Has C's layout. `self` and the tables must outlive every object made through them. Thread-safe.
struct Provider {
  void* self;
  QueryInterfaceFunction* query_interface;

  // With the default in each slot that the provider left null. Empty if it is unsupported.
  template <typename Interface>
  std::optional<Interface> Query(const PortName& port) const {
    const void* table =
        query_interface != nullptr ? query_interface(self, &Interface::kGuid, &port) : nullptr;
    if (table == nullptr) return std::nullopt;
    using Slots = std::array<std::uintptr_t, sizeof(Interface) / sizeof(std::uintptr_t)>;
    auto slots = std::bit_cast<Slots>(*static_cast<const Interface*>(table));
    std::ranges::transform(slots, std::bit_cast<Slots>(Interface{}), slots.begin(),
                           [](auto own, auto fallback) { return own != 0 ? own : fallback; });
    return std::bit_cast<Interface>(slots);
  }
};

}  // namespace portcap

// What a provider's shared library exports. `self` is the Provider that it was loaded over, which
// it may wrap or ignore.
extern "C" [[gnu::visibility("default")]] portcap::QueryInterfaceFunction portcap_query_interface;
