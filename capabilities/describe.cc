#include "portcap/capabilities/describe.h"

namespace portcap {

// Static, because an unnamed namespace would hide them from argument-dependent lookup.

static void Describe(Json& json, Caps& caps) {
  for (const auto& [cap, name] : NamesOf(Cap{})) {
    std::optional<bool> answer = caps.Get(cap);
    json.Field(name, answer);
    caps.Set(cap, answer);
  }
}

static void Describe(Json& json, GidEntry& entry) {
  json.Field("index", entry.index);
  json.Field("gid", entry.gid);
  json.Field("type", entry.type);
  json.Field("netdev", entry.netdev);
}

static void Describe(Json& json, PkeyEntry& entry) {
  json.Field("index", entry.index);
  json.Field("value", entry.pkey);
  json.Derived("full_member", entry.pkey.full_member());
}

static void Describe(Json& json, ReadDepthLimits& limits) {
  json.Field("outgoing", limits.outgoing);
  json.Field("incoming", limits.incoming);
  json.Field("incoming_per_device", limits.incoming_per_device);
}

static void Describe(Json& json, PrivateDataLimits& limits) {
  json.Field("connect", limits.connect);
  json.Field("connect_af_ib", limits.connect_af_ib);
  json.Field("accept", limits.accept);
  json.Field("reject", limits.reject);
  json.Field("padded", limits.padded);
}

static void Describe(Json& json, UnreadDevice& device) {
  json.Field("device", device.name);
  json.Field("reason", device.reason);
}

// A list that could not be read is null; one with nothing in it is [].
template <typename Entry>
static void DescribeList(Json& json, const Port& port, const std::string& key,
                         std::vector<Entry>& entries) {
  json.Member(key, [&] {
    if (json.Present(!entries.empty() || !port.unknown.contains(key))) Describe(json, entries);
  });
}

static void Describe(Json& json, Port& port) {
  Device& device = port.device;
  json.Derived("name", port.Name());
  json.Field("device", device.name);
  json.Field("port", port.number);
  json.Field("protocol", port.protocol);
  json.Field("inferred", port.inferred);
  json.Field("link_layer", port.link_layer);
  json.Field("state", port.state);
  json.Field("physical_state", port.physical_state);
  json.Derived("arp_type", ArpTypeOf(port));
  json.Field("caps", port.caps);

  json.Field("rate_gbps", port.rate_gbps);
  json.Field("lanes", port.lanes);
  json.Field("mtu", port.mtu);
  json.Field("max_mtu", port.max_mtu);
  json.Field("lid", port.lid);
  json.Field("sm_lid", port.sm_lid);
  json.Field("netdev", port.netdev);
  DescribeList(json, port, "netdevs", port.netdevs);
  DescribeList(json, port, "gids", port.gids);
  DescribeList(json, port, "pkeys", port.pkeys);
  json.Field("configured_gid_type", port.configured_gid_type);
  json.Derived("default_gid_type", DefaultGidType(port));
  json.Derived("private_data", PrivateDataLimitsOf(port));

  json.Field("read_depth", device.read_depth);
  json.Field("device_index", device.index);
  json.Field("node_type", device.node_type);
  json.Field("node_guid", device.node_guid);
  json.Field("description", device.description);
  json.Field("firmware", device.firmware);
  json.Field("driver", device.driver);
  json.Field("pci_address", device.pci_address);
  json.Field("numa_node", device.numa_node);
  json.Field("can_open", device.can_open);
  json.Field("why_not_open", device.why_not_open);
  json.Field("timed_out", device.timed_out);
  json.Field("unknown", port.unknown);
}

void Describe(Json& json, PortTable& table) {
  json.Field("ports", table.ports);
  json.Field("unread", table.unread);
}

void Describe(Json& json, Link& link) {
  json.Field("index", link.index);
  json.Field("name", link.name);
  json.Field("kind", link.kind);
  json.Field("arp_type", link.arp_type);
  json.Field("up", link.up);
  json.Field("carrier", link.carrier);
  json.Field("mtu", link.mtu);
  json.Field("address", link.address);
  json.Field("broadcast", link.broadcast);
  json.Field("parent", link.parent);
  json.Field("master", link.master);
  json.Field("vrf_table", link.vrf_table);
  json.Field("prefers_temporary", link.prefers_temporary);
  // A stored snapshot may lack these.
  std::optional group = link.group;
  std::optional own_sources_only = link.own_sources_only;
  json.Field("group", group);
  json.Field("own_sources_only", own_sources_only);
  link.group = group.value_or(0);
  link.own_sources_only = own_sources_only.value_or(false);
}

}  // namespace portcap
