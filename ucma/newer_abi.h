#pragma once

#include <rdma/rdma_user_cm.h>

#include <array>
#include <cstdint>

// What Linux 6.18 added to ABI 4. It is newer than the oldest headers that we build with.
namespace portcap::ucma {

inline constexpr std::uint32_t kResolveIbServiceCommand = 23;
inline constexpr std::uint32_t kWriteCmEventCommand = 24;

inline constexpr std::uint32_t kAddrinfoErrorEvent = 17;
inline constexpr std::uint32_t kUserEvent = 18;
inline constexpr std::uint32_t kInternalEvent = 19;

struct ResolveIbServiceCommand {
  std::uint32_t id = 0;
  std::uint64_t service_id = 0;
  std::array<char, 64> service_name{};
  std::uint32_t flags = 0;
  std::uint32_t reserved = 0;
};

// Room for a connection's parameters follows, of which only `argument` is used.
struct WriteCmEventCommand {
  std::uint32_t id = 0;
  std::uint32_t reserved = 0;
  std::uint32_t event = 0;
  std::uint32_t status = 0;
  std::uint64_t argument = 0;
};

}  // namespace portcap::ucma
