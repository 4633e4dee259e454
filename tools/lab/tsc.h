#pragma once

#include <cstdint>
#include <optional>

namespace portcap::lab {

// The rate of this host's time-stamp counter, which an emulated guest reads as its own. The first
// call measures it, in about 20 ms. Only an x86-64 host has one.
std::optional<std::uint64_t> HostTscKhz();

}  // namespace portcap::lab
