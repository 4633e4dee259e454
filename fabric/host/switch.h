#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "portcap/base/netlink.h"
#include "portcap/fabric/description.h"

namespace portcap::fabric::host {

// The wires as ordinary sockets use them: a network namespace with a bridge for each VLAN or
// partition of each wire, and one more for all links that are on no wire. It is also every router.
// Not thread-safe, but any thread may call it.
class Switch {
 public:
  // Takes the calling thread's network namespace, which is new. The description outlives it.
  static Result<Switch> Create(const Description& description);

  // Makes each link of `fitted` in that namespace, as a veth whose other end is here. No frame
  // passes until Follow.
  Result<void> Plug(std::size_t host, const Host& fitted, int network_namespace);

  // `faults` has one entry for each wire.
  Result<void> Follow(std::size_t host, const Host& now, bool silent,
                      std::span<const Faults> faults);

 private:
  struct Segment {
    std::optional<std::size_t> wire;
    int lane = 0;

    auto operator<=>(const Segment&) const = default;
  };

  struct PortSettings {
    bool up = false;
    bool bridged = false;
    int mtu = 0;

    bool operator==(const PortSettings&) const = default;
  };

  struct SwitchPort {
    int index = 0;
    std::string link;
    std::optional<std::size_t> wire;
    int bridge = 0;  // 0 for none.
    bool limited_member = false;
    PortSettings settings;
  };

  Switch(const Description& description, Netlink rtnetlink)
      : description_(&description), rtnetlink_(std::move(rtnetlink)) {}

  std::optional<Segment> SegmentOf(const HostDescription& described, const Link& link) const;
  std::span<const IpAddress> RoutersOf(std::optional<std::size_t> wire) const;
  Result<int> BridgeOf(const Segment& segment);
  Result<void> AddVeth(int index, const Link& link, std::optional<int> network_namespace);
  Result<void> KeepCarrier(int bridge);
  Result<void> AddRoutesTo(const HostDescription& described);
  Result<void> Set(SwitchPort& port, const PortSettings& settings);

  const Description* description_;
  Netlink rtnetlink_;  // It keeps the namespace in being.
  // Far above those of hosts: Linux is slow to notice a carrier if a veth's ends share an index.
  int last_index_ = 1 << 24;
  std::map<Segment, int> bridges_;
  std::map<std::size_t, std::vector<SwitchPort>> ports_;  // By host.
};

}  // namespace portcap::fabric::host
