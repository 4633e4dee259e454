#include <algorithm>

#include "portcap/addr/snapshot.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/linux/sysfs.h"
#include "portcap/tools/commands/matrix/scenarios/kernel_oracle.h"
#include "portcap/tools/commands/matrix/scenarios/roles.h"

namespace portcap::matrix {
namespace {

std::string FlagsOf(const Port& port) {
  std::vector<std::string> names;
  for (const Cap cap : {Cap::kIbMgmt, Cap::kTechIb, Cap::kAfIb, Cap::kIpoib, Cap::kIbSa, Cap::kIbCm,
                        Cap::kIwCm, Cap::kEthAh, Cap::kReadInv}) {
    if (port.Has(cap)) names.emplace_back(NameOf(cap));
  }
  return Join(names, " ");
}

// Spelled out, so that the table is not checked against itself.
std::string_view ExpectedFlags(Protocol protocol) {
  if (protocol == Protocol::kRoce) return "ib_mgmt af_ib ib_cm eth_ah";
  if (protocol == Protocol::kIwarp) return "iw_cm read_inv";
  return "ib_mgmt tech_ib af_ib ipoib ib_sa ib_cm";
}

// Whether one of these directories belongs to the port, by the files that name its owner.
bool AnyBelongsTo(const Port& port, const SysfsDirectory& parent, std::string_view prefix) {
  return std::ranges::any_of(parent.List().value_or({}), [&](const std::string& name) {
    return name.starts_with(prefix) &&
           (parent / name).Text("ibdev").value_or("") == port.device.name &&
           (parent / name).Number("port").value_or(0) == port.number;
  });
}

// The kernel's clients attach to a port by the capability word that it does not export.
Result<void> ExpectKernelClientsAgree(const Port& port, bool in_guest) {
  const SysfsDirectory classes("/", "sys/class");
  const SysfsDirectory files =
      classes / "infiniband" / port.device.name / "ports" / std::to_string(port.number);
  PORTCAP_TRY(ExpectEqual("tech_ib of " + port.Name(), port.Has(Cap::kTechIb),
                          PORTCAP_TRY(files.Text("link_layer")) == "InfiniBand"));
  // Outside a guest, a client may be absent for other reasons, such as a network namespace.
  const auto agrees = [&](Cap cap, bool attached) -> Result<void> {
    if (!attached && !in_guest) return {};
    return ExpectEqual(fmt::format("{} of {}", NameOf(cap), port.Name()), port.Has(cap), attached);
  };
  PORTCAP_TRY(agrees(Cap::kIbCm, static_cast<bool>((files / "cm_tx_msgs").List())));
  if (!(classes / "infiniband_mad").List()) return {};
  return agrees(Cap::kIbMgmt, AnyBelongsTo(port, classes / "infiniband_mad", "umad"));
}

void ObserveTable(const Port& port) {
  Observe("Flags", FlagsOf(port));
  Observe("ARP hardware type", Show(ArpTypeOf(port)));
  Observe("GID type that rdma_cm uses", Show(DefaultGidType(port)));
}

Result<void> CheckDeadEnds(const ScenarioContext& context, const Host& host) {
  const IpAddress loopback =
      *IpAddress::Parse(context.address.family == Family::kInet ? "127.0.0.1" : "::1");
  PORTCAP_TRY(
      ExpectFailure("routing to loopback", Resolve(host, loopback), ErrorCode::kNoRdmaPort));
  if (!context.rig) return {};  // Only a guest is known to have no default route.

  const Endpoint unrouted{
      *IpAddress::Parse(context.address.family == Family::kInet ? "203.0.113.1" : "2001:db8:f::1"),
      1};
  PORTCAP_TRY(ExpectFailure("routing to " + ToString(unrouted.address),
                            Resolve(host, unrouted.address), ErrorCode::kNoRoute));
  const Result<CmId, ConnectError> id = ResolveAddressRaw(context, unrouted);
  PORTCAP_TRY(Expect(!id, "the kernel has no route either"));
  Observe("No route", RawEnding(id.error()));
  return {};
}

}  // namespace

Result<void> CheckTable(const ScenarioContext& context) {
  const Port& port = context.port;
  PORTCAP_TRY(ExpectEqual("the protocol", port.protocol, context.expected_protocol));
  PORTCAP_TRY(
      ExpectEqual("the set of flags", FlagsOf(port), ExpectedFlags(context.expected_protocol)));
  PORTCAP_TRY(Expect(IsActive(port), "the port is active"));
  PORTCAP_TRY(Expect(!port.inferred && !port.device.timed_out, "the port was read in full"));
  PORTCAP_TRY(Expect(std::ranges::count(port.netdevs, context.netdev) == 1,
                     context.netdev + " is among its netdevs"));
  const std::shared_ptr<const Host> host = PORTCAP_TRY(context.ReadHost());
  for (const Port& sibling : host->table.ports) {
    if (sibling.device.name != port.device.name) continue;
    PORTCAP_TRY(ExpectKernelClientsAgree(sibling, context.rig.has_value()));
  }
  ObserveTable(port);
  return {};
}

Result<void> CheckRoute(const ScenarioContext& context) {
  const std::shared_ptr<const Host> host = PORTCAP_TRY(context.ReadHost());
  const Host restored = PORTCAP_TRY(ReadSnapshot(WriteSnapshot(*host), "the snapshot"));
  for (const std::optional<Address>& source : {std::optional<Address>(), {context.address}}) {
    const Path path = PORTCAP_TRY(Resolve(*host, context.server.address, source));
    PORTCAP_TRY(ExpectEqual("the port", path.port.Name(), context.port.Name()));
    PORTCAP_TRY(ExpectEqual("the netdev", path.netdev, context.netdev));
    const int arp_type =
        PORTCAP_TRY((SysfsDirectory("/", "sys/class/net") / context.netdev).Number("type"));
    PORTCAP_TRY(ExpectEqual("the ARP type", ArpTypeOf(path.port), FromNumber<ArpType>(arp_type)));
    PORTCAP_TRY(ExpectKernelAgrees(PORTCAP_TRY(ResolveRaw(context, context.server, source)), path));
    PORTCAP_TRY(Expect(PORTCAP_TRY(Resolve(restored, context.server.address, source)) == path,
                       "a snapshot gives the same path"));
    if (!source) Observe("pkey in the path", Show(path.pkey));
  }
  return CheckDeadEnds(context, *host);
}

}  // namespace portcap::matrix
