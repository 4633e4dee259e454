#include "portcap/tools/matrix/scenarios/call.h"
#include "portcap/tools/matrix/scenarios/kernel_oracle.h"
#include "portcap/tools/matrix/scenarios/roles.h"

namespace portcap::matrix {
namespace {

// The cell's own GID and partition. InfiniBand cells have one host, so this is the server's too.
Result<Endpoint> OwnGid(const Stage& stage) {
  const Path path = PORTCAP_TRY(stage.Route());
  return Endpoint{IbAddress{path.gid->gid, path.pkey.value_or(kDefaultPkey)}, stage.server.port};
}

// All 92 bytes. The kernel reads the first as a version, and the second as the IP version.
Bytes FullRequest(const Stage& stage) {
  Bytes data(static_cast<std::size_t>(PrivateDataLimitsOf(stage.port)->connect_af_ib),
             std::byte{0xa5});
  data[0] = data[1] = std::byte{0};
  return data;
}

// We see a way exactly when the kernel does, and then it is the same one.
Result<void> CompareWithKernel(const Stage& stage, const Endpoint& destination,
                               const std::optional<Address>& source, std::string_view name) {
  const Result<Path, NoPath> path =
      Resolve(*PORTCAP_TRY(stage.ReadHost()), destination.address, source);
  const Result<CmId, ConnectError> id = ResolveRaw(stage, destination, source);
  Observe(name, id ? "resolves" : RawEnding(id.error()));
  PORTCAP_TRY(ExpectEqual(fmt::format("having a path ({})", name), path && !path->obstacle,
                          static_cast<bool>(id)));
  return id ? ExpectKernelAgrees(*id, *path) : Result<void>();
}

// The rig's table is 0xffff, 0x8001, a hole and 0x0002.
Result<Path> RouteInPartition(const Stage& stage, Pkey pkey,
                              const std::optional<PkeyEntry>& entry) {
  Path path = PORTCAP_TRY(stage.Route());
  PORTCAP_TRY(ExpectEqual("the path's pkey", path.pkey, pkey));
  PORTCAP_TRY(Expect(path.pkey_entry == entry, "the path has the table's entry for its pkey"));
  PORTCAP_TRY(ExpectKernelAgrees(PORTCAP_TRY(ResolveAddressRaw(stage, stage.server)), path));
  return path;
}

}  // namespace

Result<void> ServeAfIb(const Stage& stage) {
  if (!stage.port.Has(Cap::kAfIb)) return {};
  const Endpoint local = PORTCAP_TRY(OwnGid(stage));
  Listener listener = PORTCAP_TRY(Listener::Open(std::span(&local, 1), stage.environment));
  Call call = PORTCAP_TRY(Call::Answer(stage, listener));
  if (stage.port.Has(Cap::kTechIb)) {
    PORTCAP_TRY(Expect(std::ranges::equal(call.connection().private_data(), FullRequest(stage)),
                       "all 92 bytes of the request arrive"));
  }
  return call.HearGoodbye();
}

Result<void> CallByGid(const Stage& stage) {
  const Endpoint own = PORTCAP_TRY(OwnGid(stage));
  PORTCAP_TRY(CompareWithKernel(stage, own, own.address, "AF_IB, from the port's own GID"));
  PORTCAP_TRY(CompareWithKernel(stage, own, std::nullopt, "AF_IB, with no source"));

  if (stage.port.Has(Cap::kTechIb)) {
    // Also where the kernel, given no source, would pick the other port.
    const ConnectionOptions options{.private_data = FullRequest(stage)};
    return PORTCAP_TRY(Call::Dial(stage, own, options)).SayGoodbye();
  }
  Result<Call, ConnectError> call = Call::Dial(stage, own, {.source = own.address});
  if (!stage.port.Has(Cap::kAfIb)) {
    return ExpectFailure("connecting by GID", call, ErrorCode::kAddressNotLocal);
  }
  Call translated = PORTCAP_TRY(std::move(call));
  PORTCAP_TRY(ExpectEqual("the address that the GID stands for",
                          ToString(translated.connection().peer().address),
                          stage.address.ToString()));
  return translated.SayGoodbye();
}

Result<void> CallAsFullMember(const Stage& stage) {
  PORTCAP_TRY(RouteInPartition(stage, Pkey{0x8001}, PkeyEntry{1, Pkey{0x8001}}));
  return MakeCall(stage);
}

// Nobody listens, so anything that arrived would be answered with a reject.
Result<void> CallAsLimitedMember(const Stage& stage) {
  const Path path = PORTCAP_TRY(RouteInPartition(stage, Pkey{0x8002}, PkeyEntry{3, Pkey{0x0002}}));
  PORTCAP_TRY(Expect(!path.warnings.empty(), "the path warns of limited membership"));
  CmId id = PORTCAP_TRY(ResolveRaw(stage, stage.server));
  PORTCAP_TRY(id.Connect({.qp_number = 2}));
  return Expect(!PORTCAP_TRY(AwaitEvent(id.channel(), Deadline(std::chrono::seconds(1)))),
                "a request from one limited member to another is dropped");
}

Result<void> CallAsNonMember(const Stage& stage) {
  PORTCAP_TRY(RouteInPartition(stage, Pkey{0x8003}, std::nullopt));
  PORTCAP_TRY(ExpectFailure("connecting", Call::Dial(stage), ErrorCode::kNoPkey));
  return Expect(!ResolveRaw(stage, stage.server), "the kernel gets no path either");
}

}  // namespace portcap::matrix
