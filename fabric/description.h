#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "portcap/addr/host.h"
#include "portcap/base/clock.h"
#include "portcap/cma/settings.h"
#include "portcap/fabric/port_options.h"

// A software fabric, as data. docs/fabric-files.md gives the file that holds one.
namespace portcap::fabric {

// What befalls each packet, by chance from 0 to 1. A stream hides all of it but the time.
struct Faults {
  double drop = 0;
  double duplicate = 0;
  double reorder = 0;  // It is held back, so that later ones overtake it.
  Duration delay{};    // Up to this much is added to each, which keeps its place.

  // These narrow the above. Other packets pass untouched.
  std::optional<std::string> from{};  // Only what this host sends.
  std::uint32_t larger_than = 0;      // Unless 0, only frames with more payload than this.

  bool operator==(const Faults&) const = default;
};

// An InfiniBand subnet with its manager, or an Ethernet segment.
struct Wire {
  static constexpr double kMinGbps = 0.001;

  std::string name;
  std::vector<IpAddress> routers;  // Gateways, which reach every other wire that has one.
  Faults faults;
  std::optional<double> gbps{};  // The most that each port sends on it.

  bool operator==(const Wire&) const = default;
};

struct HostDescription {
  Host host;  // With a name, an IP configuration, and an index for each device.
  std::map<std::string, std::string> wires;  // By port name. Other ports reach only themselves.
  cma::Settings settings;
  std::map<std::string, PortOptions> port_options;  // By port name. Other ports have the defaults.
  std::optional<std::uint64_t> memory_lock{};  // The most bytes that each process may register.

  bool operator==(const HostDescription&) const = default;
};

// Something done to a host.
struct Change {
  enum class Kind {
    kPortDown,
    kPortUp,
    kRemoveDevice,
    kRestoreDevice,
    kFailOver,
    kSilenceHost,  // Its ports stay active, but nothing leaves or reaches it.
    kResumeHost,
  };

  Kind kind = Kind::kPortDown;
  std::string host;
  std::string target{};  // The name of the port, the device or the bond. Empty for the whole host.

  bool operator==(const Change&) const = default;
};

struct TimedChange {
  Duration at{};  // From the fabric's start.
  Change change;

  bool operator==(const TimedChange&) const = default;
};

struct Description {
  std::vector<HostDescription> hosts;
  std::vector<Wire> wires;
  std::vector<TimedChange> changes;
  std::uint64_t seed = 0;  // Of all that is left to chance.

  bool operator==(const Description&) const = default;
};

}  // namespace portcap::fabric
