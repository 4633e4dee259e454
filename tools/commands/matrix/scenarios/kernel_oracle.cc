#include "portcap/tools/commands/matrix/scenarios/kernel_oracle.h"

#include "portcap/tools/commands/matrix/scenarios/hollow_provider.h"

namespace portcap::matrix {
namespace {

Result<Address> SourceOf(const Result<CmBinding>& binding) {
  const std::optional<Endpoint> source = Endpoint::FromSockaddr(PORTCAP_TRY(binding).source);
  PORTCAP_TRY(Expect(source.has_value(), "the kernel's id has a source address"));
  return source->address;
}

std::optional<int> PkeyIndexOf(const Path& path) {
  return path.pkey_entry ? std::optional(path.pkey_entry->index) : std::nullopt;
}

}  // namespace

Result<CmEvent, ConnectError> AwaitRaw(Channel& channel, CmEventType type) {
  const std::optional<CmEvent> event = PORTCAP_TRY(AwaitEvent(channel, Deadline(kTimeout)));
  if (event && event->type == type) return *event;
  ConnectError error{{.code = event ? ErrorCode::kWrongResult : ErrorCode::kTimedOut}, event};
  error.cause = fmt::format("waited for {}, and got {}", NameOf(type), RawEnding(error));
  return error;
}

Result<CmId, ConnectError> ResolveAddressRaw(const ScenarioContext& context,
                                             const Endpoint& destination,
                                             const std::optional<Address>& source) {
  CmId id = PORTCAP_TRY(CmId::Create(PORTCAP_TRY(context.environment.channels->Open())));
  std::optional<sockaddr_storage> from;
  if (source) from = Endpoint{*source}.ToSockaddr();
  PORTCAP_TRY(id.ResolveAddress(from, destination.ToSockaddr(), Deadline(kTimeout / 2)));
  PORTCAP_TRY(AwaitRaw(id.channel(), CmEventType::kAddrResolved));
  return id;
}

Result<CmId, ConnectError> ResolveRaw(const ScenarioContext& context, const Endpoint& destination,
                                      const std::optional<Address>& source) {
  CmId id = PORTCAP_TRY(ResolveAddressRaw(context, destination, source));
  PORTCAP_TRY(id.ResolveRoute(Deadline(kTimeout / 2)));
  PORTCAP_TRY(AwaitRaw(id.channel(), CmEventType::kRouteResolved));
  return id;
}

Result<void> ExpectKernelAgrees(const CmId& id, const Path& path) {
  const CmBinding binding = PORTCAP_TRY(id.QueryBinding());
  if (binding.device_index) {
    PORTCAP_TRY(ExpectEqual("the device's index", path.port.device.index, binding.device_index));
  }
  PORTCAP_TRY(ExpectEqual("the port", path.port.number, binding.port));
  const Address source = PORTCAP_TRY(SourceOf(binding));
  PORTCAP_TRY(ExpectEqual("the source", ToString(path.source), ToString(source)));
  if (!path.port.Has(Cap::kIbCm)) return ExpectEqual("the pkey", path.pkey, std::optional<Pkey>());

  const auto gids = std::get<IbAddress>(PORTCAP_TRY(SourceOf(id.QueryGids())));
  PORTCAP_TRY(ExpectEqual("the GID", path.gid->gid, gids.gid));
  // On RoCE the id's address has no pkey, and only the QP's attributes show it.
  if (path.port.Has(Cap::kTechIb)) PORTCAP_TRY(ExpectEqual("the pkey", path.pkey, gids.pkey));
  const Result<ib_uverbs_qp_attr> attributes = id.QueryQpAttributes(IBV_QPS_INIT);
  return ExpectEqual("the pkey's index", PkeyIndexOf(path),
                     attributes ? std::optional<int>(attributes->pkey_index) : std::nullopt);
}

Result<void> ExpectKernelAgrees(Connection& connection) {
  const Path& path = connection.path();
  PORTCAP_TRY(Expect(path.gid.has_value(), "the connection's path has a GID"));
  if (!path.port.Has(Cap::kIbCm)) return {};  // An iWARP QP has none of the three.
  const ibv_qp_attr attributes = AttributesOf(connection.qp());
  PORTCAP_TRY(ExpectEqual("the port", path.port.number, int{attributes.port_num}));
  PORTCAP_TRY(ExpectEqual("the pkey's index", PkeyIndexOf(path), int{attributes.pkey_index}));
  if (attributes.ah_attr.is_global == 0) {
    return Expect(!path.port.Has(Cap::kGrhRequired), "the QP has the global route that it needs");
  }
  return ExpectEqual("the GID's index", path.gid->index, int{attributes.ah_attr.grh.sgid_index});
}

}  // namespace portcap::matrix
