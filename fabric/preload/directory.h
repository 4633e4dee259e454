#pragma once

#include <filesystem>
#include <string>
#include <string_view>

// What `portcap sim` and the preloaded library agree on.
namespace portcap::fabric::preload {

inline constexpr const char* kLibraryName = "libportcap_sim.so";

// By this name it knows that its host is the machine itself, and leaves ordinary sockets alone.
inline constexpr const char* kRealNetworkLibraryName = "real-libportcap_sim.so";

// gcc's ASan otherwise refuses to start behind a preloaded library.
inline constexpr const char* kAsanOptions = "verify_asan_link_order=0";

// The library stands in for a device, whose DMA is not a race. Nor can TSan see its atomics.
inline constexpr const char* kTsanSuppressions = "race:libportcap_sim.so\n";

// One run's private directory. The library finds it by being in it.
struct Directory {
  std::filesystem::path root;

  std::filesystem::path Library(bool real_network) const {
    return root / (real_network ? kRealNetworkLibraryName : kLibraryName);
  }
  std::filesystem::path Socket() const { return root / "hub"; }
  std::filesystem::path Addresses() const { return root / "addresses"; }  // A NatTable.

  // A snapshot of each host as it starts, for programs that have no need to attach.
  std::filesystem::path Hosts() const { return root / "hosts"; }
  std::filesystem::path Snapshot(std::string_view host) const {
    return Hosts() / (std::string(host) + ".json");
  }

  // What each host has in /proc/sys/kernel/random/boot_id.
  std::filesystem::path BootId(std::string_view host) const {
    return Hosts() / (std::string(host) + ".boot_id");
  }

  // In bytes, for each host that has a limit.
  std::filesystem::path MemoryLock(std::string_view host) const {
    return Hosts() / (std::string(host) + ".memlock");
  }

  // An empty file for each port number at which a host's wildcard address has been bound.
  std::filesystem::path Wildcards() const { return root / "wildcards"; }
};

}  // namespace portcap::fabric::preload
