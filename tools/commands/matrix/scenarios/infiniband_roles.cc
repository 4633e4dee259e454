#include "portcap/tools/commands/matrix/scenarios/call.h"
#include "portcap/tools/commands/matrix/scenarios/kernel_oracle.h"
#include "portcap/tools/commands/matrix/scenarios/roles.h"

namespace portcap::matrix {
namespace {

// The cell's own GID and partition. InfiniBand cells have one host, so this is the server's too.
Result<Endpoint> OwnGid(const ScenarioContext& context) {
  const Path path = PORTCAP_TRY(context.Route());
  return Endpoint{IbAddress{path.gid->gid, path.pkey.value_or(kDefaultPkey)}, context.server.port};
}

// All 92 bytes. The kernel reads the first as a version, and the second as the IP version.
Bytes FullRequest(const ScenarioContext& context) {
  Bytes data(static_cast<std::size_t>(PrivateDataLimitsOf(context.port)->connect_af_ib),
             std::byte{0xa5});
  data[0] = data[1] = std::byte{0};
  return data;
}

// We see a way exactly when the kernel does, and then it is the same one.
Result<void> CompareWithKernel(const ScenarioContext& context, const Endpoint& destination,
                               const std::optional<Address>& source, std::string_view name) {
  const Result<Path, NoPath> path =
      Resolve(*PORTCAP_TRY(context.ReadHost()), destination.address, source);
  const Result<CmId, ConnectError> id = ResolveRaw(context, destination, source);
  Observe(name, id ? "resolves" : RawEnding(id.error()));
  PORTCAP_TRY(ExpectEqual(fmt::format("having a path ({})", name), path && !path->obstacle,
                          static_cast<bool>(id)));
  return id ? ExpectKernelAgrees(*id, *path) : Result<void>();
}

// The rig's table is 0xffff, 0x8001, a hole and 0x0002.
Result<Path> RouteInPartition(const ScenarioContext& context, Pkey pkey,
                              const std::optional<PkeyEntry>& entry) {
  Path path = PORTCAP_TRY(context.Route());
  PORTCAP_TRY(ExpectEqual("the path's pkey", path.pkey, pkey));
  PORTCAP_TRY(Expect(path.pkey_entry == entry, "the path has the table's entry for its pkey"));
  PORTCAP_TRY(ExpectKernelAgrees(PORTCAP_TRY(ResolveAddressRaw(context, context.server)), path));
  return path;
}

}  // namespace

Result<void> ServeAfIb(const ScenarioContext& context) {
  if (!context.port.Has(Cap::kAfIb)) return {};
  const Endpoint local = PORTCAP_TRY(OwnGid(context));
  Listener listener = PORTCAP_TRY(Listener::Open(std::span(&local, 1), context.environment));
  Call call = PORTCAP_TRY(Call::Answer(context, listener));
  if (context.port.Has(Cap::kTechIb)) {
    PORTCAP_TRY(Expect(std::ranges::equal(call.connection().private_data(), FullRequest(context)),
                       "all 92 bytes of the request arrive"));
  }
  return call.HearGoodbye();
}

Result<void> CallByGid(const ScenarioContext& context) {
  const Endpoint own = PORTCAP_TRY(OwnGid(context));
  PORTCAP_TRY(CompareWithKernel(context, own, own.address, "AF_IB, from the port's own GID"));
  PORTCAP_TRY(CompareWithKernel(context, own, std::nullopt, "AF_IB, with no source"));

  if (context.port.Has(Cap::kTechIb)) {
    // Also where the kernel, given no source, would pick the other port.
    const ConnectionOptions options{.private_data = FullRequest(context)};
    return PORTCAP_TRY(Call::Dial(context, own, options)).SayGoodbye();
  }
  Result<Call, ConnectError> call = Call::Dial(context, own, {.source = own.address});
  if (!context.port.Has(Cap::kAfIb)) {
    return ExpectFailure("connecting by GID", call, ErrorCode::kAddressNotLocal);
  }
  Call translated = PORTCAP_TRY(std::move(call));
  PORTCAP_TRY(ExpectEqual("the address that the GID stands for",
                          ToString(translated.connection().peer().address),
                          context.address.ToString()));
  return translated.SayGoodbye();
}

Result<void> CallAsFullMember(const ScenarioContext& context) {
  PORTCAP_TRY(RouteInPartition(context, Pkey{0x8001}, PkeyEntry{1, Pkey{0x8001}}));
  return MakeCall(context);
}

// Nobody listens, so anything that arrived would be answered with a reject.
Result<void> CallAsLimitedMember(const ScenarioContext& context) {
  const Path path =
      PORTCAP_TRY(RouteInPartition(context, Pkey{0x8002}, PkeyEntry{3, Pkey{0x0002}}));
  PORTCAP_TRY(Expect(!path.warnings.empty(), "the path warns of limited membership"));
  CmId id = PORTCAP_TRY(ResolveRaw(context, context.server));
  PORTCAP_TRY(id.Connect({.qp_number = 2}));
  return Expect(!PORTCAP_TRY(AwaitEvent(id.channel(), Deadline(std::chrono::seconds(1)))),
                "a request from one limited member to another is dropped");
}

Result<void> CallAsNonMember(const ScenarioContext& context) {
  PORTCAP_TRY(RouteInPartition(context, Pkey{0x8003}, std::nullopt));
  PORTCAP_TRY(ExpectFailure("connecting", Call::Dial(context), ErrorCode::kNoPkey));
  return Expect(!ResolveRaw(context, context.server), "the kernel gets no path either");
}

}  // namespace portcap::matrix
