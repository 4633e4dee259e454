#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "portcap/addr/host.h"
#include "portcap/base/result.h"

namespace portcap::fabric::preload {

// Gives each IP address of a fabric a loopback address within 127.0.0.0/8, for ordinary sockets to
// use. Each host's two wildcards have one too, so two hosts can listen at the same port number.
class NatTable {
 public:
  struct Entry {
    std::string host;
    Prefix prefix;
    IpAddress loopback_address;
  };

  // `seed` picks where the loopback addresses start, which keeps two runs apart.
  explicit NatTable(std::uint32_t seed = 0);
  void Add(const Host& host);

  std::string ToString() const;
  static Result<NatTable> Parse(std::string_view text);

  // Whether it is in the range from which loopback addresses come.
  static bool IsInLoopbackRange(const IpAddress& address);

  // These give null if there is none. Hosts on separate wires may share an address, so the entry
  // of `host` is preferred.
  const Entry* Find(const IpAddress& address, std::string_view host) const;
  const Entry* FindWildcard(Family family, std::string_view host) const;
  const Entry* FindByLoopback(const IpAddress& loopback_address) const;

  // The address of `host` that has most in common with `other`.
  const Entry* FindNearest(const IpAddress& other, std::string_view host) const;

  // Whether it is in a subnet of the fabric, held or not.
  bool Covers(const IpAddress& address) const;

 private:
  std::uint32_t next_;
  std::vector<Entry> entries_;
};

}  // namespace portcap::fabric::preload
