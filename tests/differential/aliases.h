#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "portcap/tests/differential/record.h"

namespace portcap::differential {

struct PortPair {
  std::uint16_t source = 0;
  std::uint16_t destination = 0;
};

// Replaces the numbers that one run drew by chance with their order of first appearance. So a
// number that two ends must share is still checked: it has one alias only if they do share it.
class Aliases {
 public:
  // Each takes port numbers that no recent one had, since siw's TCP ports linger.
  Aliases();

  // The port number that scripts call "pN".
  std::uint16_t FreshPort(unsigned n) const;

  // `ports` gives those of the record's id, from which RoCE derives its flow label.
  void Apply(Record& record, std::optional<int> device_index,
             const std::function<PortPair()>& ports);

  static PortPair PortsIn(ByteView addresses);  // A reply of that layout, as it came.

 private:
  std::uint32_t PortAlias(std::uint32_t port);
  std::uint32_t PsnAlias(std::uint32_t psn);
  void ApplyToSockaddr(std::span<std::byte> address);

  std::uint16_t first_fresh_port_;
  std::vector<std::uint32_t> ephemeral_ports_;
  std::vector<std::uint32_t> psns_;
};

// Linux answers QUERY PATH on RoCE with part of a MAC address where the LIDs belong.
void HideStrayMac(Record& record);

}  // namespace portcap::differential
