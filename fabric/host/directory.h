#pragma once

#include <filesystem>
#include <string>
#include <string_view>

// What `portcap sim` and the preloaded library agree on.
namespace portcap::fabric::host {

// Whose network the run's ordinary sockets use.
enum class Networking {
  kIsolated,  // Each host has namespaces of its own.
  kShared,    // The machine's, with the fabric's addresses translated to loopback.
  kReal,      // The machine's, untouched: the one host is the machine itself.
};

inline constexpr std::string_view kHostSocketName = "host";
inline constexpr const char* kLibraryName = "libportcap_sim.so";

// The library knows the kind of its run by its own name, which it can read without a system call.
constexpr std::string_view LibraryNameFor(Networking networking) {
  if (networking == Networking::kIsolated) return kLibraryName;
  return networking == Networking::kShared ? "shared-libportcap_sim.so" : "real-libportcap_sim.so";
}

constexpr Networking NetworkingOf(std::string_view library) {
  for (const Networking networking : {Networking::kShared, Networking::kReal}) {
    if (library.ends_with(LibraryNameFor(networking))) return networking;
  }
  return Networking::kIsolated;
}

// gcc's ASan otherwise refuses to start behind a preloaded library.
inline constexpr const char* kAsanOptions = "verify_asan_link_order=0";

// The library stands in for a device, whose DMA is not a race. Nor can TSan see its atomics.
inline constexpr const char* kTsanSuppressions = "race:libportcap_sim.so\n";

// The paths at which each host has files of its own. All but the last are folders.
inline constexpr std::string_view kRdmaClass = "/sys/class/infiniband";
inline constexpr std::string_view kVerbsClass = "/sys/class/infiniband_verbs";
inline constexpr std::string_view kMadClass = "/sys/class/infiniband_mad";
inline constexpr std::string_view kNetClass = "/sys/class/net";
inline constexpr std::string_view kParents = "/sys/devices/simulated";
inline constexpr std::string_view kCmConfig = "/sys/kernel/config/rdma_cm";
inline constexpr std::string_view kNodes = "/dev/infiniband";
inline constexpr std::string_view kBootId = "/proc/sys/kernel/random/boot_id";

// The numbers of /dev/infiniband/rdma_cm, which librdmacm compares with netlink's.
inline constexpr unsigned kCmMajor = 10;
inline constexpr unsigned kCmMinor = 58;

// One run's private directory. The library finds it by being in it.
struct Directory {
  std::filesystem::path root;

  std::filesystem::path Library(Networking networking) const {
    return root / LibraryNameFor(networking);
  }
  std::filesystem::path HubSocket() const { return root / "hub"; }
  std::filesystem::path HostSocket() const { return root / kHostSocketName; }  // A HostServer's.
  std::filesystem::path Names() const { return root / "names"; }               // A HostsFile.
  std::filesystem::path Addresses() const { return root / "addresses"; }       // A NatTable.

  std::filesystem::path Hosts() const { return root / "hosts"; }

  // These two exist once the host has been used, and follow its changes. The second is made last.
  std::filesystem::path Sysroot(std::string_view host) const { return Of(host, ".root"); }
  std::filesystem::path Snapshot(std::string_view host) const { return Of(host, ".json"); }

  // In bytes, for each host that has a limit.
  std::filesystem::path MemoryLock(std::string_view host) const { return Of(host, ".memlock"); }

  // An empty file for each port number at which a host's wildcard address has been bound.
  std::filesystem::path Wildcards() const { return root / "wildcards"; }

  std::filesystem::path Of(std::string_view host, const char* extension) const {
    return Hosts() / std::string(host).append(extension);
  }
};

}  // namespace portcap::fabric::host
