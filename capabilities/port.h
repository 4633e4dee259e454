#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "portcap/base/names.h"
#include "portcap/capabilities/caps.h"
#include "portcap/capabilities/identifiers.h"

namespace portcap {

enum class LinkLayer { kUnknown, kInfiniBand, kEthernet };
enum class GidType { kIb, kRoceV1, kRoceV2, kIwarp };

// These four are numbered as the kernel numbers them.
enum class ArpType { kEther = 1, kInfiniBand = 32 };
enum class NodeType { kCa = 1, kSwitch, kRouter, kRnic, kUsnic, kUsnicUdp, kUnspecified };
enum class PortState { kNop, kDown, kInit, kArmed, kActive, kActiveDefer };
enum class PhysicalState { kSleep = 1, kPolling, kDisabled, kTraining, kLinkUp, kRecovery, kTest };

constexpr auto NamesOf(LinkLayer) {
  using enum LinkLayer;
  return std::to_array<Named<LinkLayer>>(
      {{kUnknown, "unknown"}, {kInfiniBand, "infiniband"}, {kEthernet, "ethernet"}});
}

constexpr auto NamesOf(GidType) {
  using enum GidType;
  return std::to_array<Named<GidType>>(
      {{kIb, "ib"}, {kRoceV1, "roce_v1"}, {kRoceV2, "roce_v2"}, {kIwarp, "iwarp"}});
}

constexpr auto NamesOf(ArpType) {
  using enum ArpType;
  return std::to_array<Named<ArpType>>({{kEther, "ether"}, {kInfiniBand, "infiniband"}});
}

constexpr auto NamesOf(NodeType) {
  using enum NodeType;
  return std::to_array<Named<NodeType>>({{kCa, "ca"},
                                         {kSwitch, "switch"},
                                         {kRouter, "router"},
                                         {kRnic, "rnic"},
                                         {kUsnic, "usnic"},
                                         {kUsnicUdp, "usnic_udp"},
                                         {kUnspecified, "unspecified"}});
}

constexpr auto NamesOf(PortState) {
  using enum PortState;
  return std::to_array<Named<PortState>>({{kNop, "nop"},
                                          {kDown, "down"},
                                          {kInit, "init"},
                                          {kArmed, "armed"},
                                          {kActive, "active"},
                                          {kActiveDefer, "active_defer"}});
}

constexpr auto NamesOf(PhysicalState) {
  using enum PhysicalState;
  return std::to_array<Named<PhysicalState>>({{kSleep, "sleep"},
                                              {kPolling, "polling"},
                                              {kDisabled, "disabled"},
                                              {kTraining, "training"},
                                              {kLinkUp, "link_up"},
                                              {kRecovery, "error_recovery"},
                                              {kTest, "phy_test"}});
}

struct GidEntry {
  int index = 0;
  Gid gid;
  std::optional<GidType> type;
  std::optional<std::string> netdev;

  bool operator==(const GidEntry&) const = default;
};

struct PkeyEntry {
  int index = 0;
  Pkey pkey;

  bool operator==(const PkeyEntry&) const = default;
};

// How many RDMA READs may be in flight.
struct ReadDepthLimits {
  int outgoing = 0;             // Issued by one QP: the initiator depth, or ORD.
  int incoming = 0;             // Served by one QP: the responder resources, or IRD.
  int incoming_per_device = 0;  // Served by all QPs together.

  bool operator==(const ReadDepthLimits&) const = default;
};

// What all ports of a device share.
struct Device {
  std::string name;
  std::optional<int> index;  // The kernel's. Rises in order of registration, and survives a rename.
  std::optional<NodeType> node_type;
  std::optional<Guid> node_guid;
  std::optional<std::string> description;
  std::optional<std::string> firmware;
  std::optional<std::string> driver;
  std::optional<std::string> pci_address;
  std::optional<int> numa_node;
  std::optional<bool> can_open;  // By this process, through verbs.
  std::optional<std::string> why_not_open;
  std::optional<ReadDepthLimits> read_depth;
  bool timed_out = false;  // A read hung; what came after it is unknown.

  bool operator==(const Device&) const = default;
};

// One row of the table. An empty field either does not apply, or has its reason in `unknown`.
struct Port {
  Device device;
  int number = 0;

  Protocol protocol = Protocol::kUnknown;
  bool inferred = false;  // The protocol rests on the link layer alone.
  LinkLayer link_layer = LinkLayer::kUnknown;
  Caps caps;

  std::optional<PortState> state;
  std::optional<PhysicalState> physical_state;
  std::optional<double> rate_gbps;
  std::optional<std::string> lanes;  // Width and speed: "4X NDR".
  std::optional<int> mtu;
  std::optional<int> max_mtu;
  std::optional<int> lid;
  std::optional<int> sm_lid;

  std::optional<std::string> netdev;           // The one that the port is attached to.
  std::vector<std::string> netdevs;            // That one, and all that are stacked on it.
  std::vector<GidEntry> gids;                  // Slots in use only, so an index is not a position.
  std::vector<PkeyEntry> pkeys;                // Likewise.
  std::optional<GidType> configured_gid_type;  // default_roce_mode in configfs.

  std::map<std::string, std::string> unknown;  // From a field's JSON key to the reason.

  std::string Name() const;  // "mlx4_0/1"
  bool Has(Cap cap) const { return caps.Has(cap); }
  bool HasNetdev(std::string_view name) const;

  bool operator==(const Port&) const = default;
};

// A device of which not even the ports could be listed.
struct UnreadDevice {
  std::string name;
  std::string reason;

  bool operator==(const UnreadDevice&) const = default;
};

struct PortTable {
  std::vector<Port> ports;  // In natural order of name.
  std::vector<UnreadDevice> unread;

  bool operator==(const PortTable&) const = default;
};

// The helpers below answer from the table alone.

// Null if there is none.
const Port* FindPort(const PortTable& table, std::string_view name);

// In the order in which the kernel's CMA tries them.
std::vector<const Port*> InRegistrationOrder(const PortTable& table);

bool HasConnectionManager(const Port& port);

// Whether the link can carry data.
bool IsActive(const Port& port);

// The kind of netdev whose addresses this port can serve. Empty if it serves none.
std::optional<ArpType> ArpTypeOf(const Port& port);

// The only type of GID that rdma_cm uses on this port.
std::optional<GidType> DefaultGidType(const Port& port);

// The entry that the kernel uses for this partition: the first full member, else the last limited
// one. Null if the port is not in the partition.
const PkeyEntry* FindPkey(const Port& port, Pkey pkey);

// Bytes of private data that the handshake of a reliable connection carries.
struct PrivateDataLimits {
  int connect = 0;
  int connect_af_ib = 0;
  int accept = 0;
  int reject = 0;
  bool padded = false;  // The peer receives the whole limit, filled out with zeros.
};

// Empty without a connection manager.
std::optional<PrivateDataLimits> PrivateDataLimitsOf(const Port& port);

}  // namespace portcap
