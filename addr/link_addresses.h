#pragma once

#include <string>
#include <vector>

#include "portcap/addr/host.h"

namespace portcap {

// An address that a peer could be given, so neither link-local nor loopback.
struct LinkAddress {
  const Link* link = nullptr;  // In the host that it came from.
  Prefix prefix;
  bool tentative = false;

  std::string ToString() const { return prefix.ToString() + " on " + link->name; }
};

// In the kernel's order. None if the host's addresses are unknown.
std::vector<LinkAddress> AddressesOf(const Host& host);
std::vector<LinkAddress> AddressesOf(const Host& host, const Port& port);

}  // namespace portcap
