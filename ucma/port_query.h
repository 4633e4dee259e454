#pragma once

#include <cstdint>

#include "portcap/capabilities/port.h"
#include "portcap/ucma/channel.h"

// The one command that Linux lacks: what a port can do. Every Channel answers it.
namespace portcap {

// "pc", far outside the kernel's range.
inline constexpr std::uint32_t kQueryPortCommand = 0x70630000;

// Names the port as QUERY and QUERY_ROUTE do. One that is not there gives ENODEV.
struct PortQuery {
  std::uint64_t response = 0;  // Ignored, as in every command.
  std::uint32_t device_index = 0;
  std::uint32_t port_number = 0;
};

// Bit N is for the Cap numbered N.
struct PortQueryReply {
  std::uint32_t known = 0;
  std::uint32_t present = 0;
};

Result<Caps> QueryPortCaps(Channel& channel, int device_index, int port_number);

// For those who implement Channel. A failure has the errno in `os_error`.
Result<void> AnswerPortQuery(const PortTable& table, ByteView request, std::span<std::byte> reply);

}  // namespace portcap
