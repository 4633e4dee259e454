#include "portcap/addr/resolve.h"

#include <fmt/core.h>

#include "portcap/addr/resolve_family.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

template <typename T>
std::optional<T> As(const std::optional<Address>& address) {
  return address ? std::optional(std::get<T>(*address)) : std::nullopt;
}

std::string RemedyForState(const Port& port) {
  if (port.Has(Cap::kIbSa) && port.state != PortState::kDown) {
    return "start a subnet manager on the fabric, such as opensm";
  }
  if (port.Has(Cap::kTechIb) || !port.netdev) return "check the cable and the switch port";
  return fmt::format("check the cable, and run: ip link set {} up", ShellQuote(*port.netdev));
}

std::optional<Error> CheckState(const Port& port) {
  if (!port.state || IsActive(port)) return std::nullopt;
  return Error{
      .code = ErrorCode::kPortDown,
      .cause = fmt::format("rdma_cm picks {}, whose state is {}", port.Name(), NameOf(*port.state)),
      .remedy = RemedyForState(port)};
}

std::optional<Error> CheckPartition(Path& path) {
  if (!path.pkey) return std::nullopt;
  const Pkey partition{path.pkey->partition()};
  if (const PkeyEntry* entry = FindPkey(path.port, partition)) {
    path.pkey_entry = *entry;
    if (!entry->pkey.full_member()) {
      path.warnings.push_back(
          fmt::format("{} is a limited member of partition {}, so it reaches only full members",
                      path.port.Name(), partition.ToString()));
    }
  } else if (!path.port.unknown.contains("pkeys")) {
    return Error{
        .code = ErrorCode::kNoPkey,
        .cause = fmt::format("{} is not in partition {}", path.port.Name(), partition.ToString()),
        .remedy = "add the port to that partition in the subnet manager's configuration"};
  }
  return std::nullopt;
}

}  // namespace

std::string LostTo(const Port& winner) {
  return fmt::format("it matches too, but rdma_cm tries {} first", winner.Name());
}

Result<Path, NoPath> Resolve(const Host& host, const Address& destination,
                             const std::optional<Address>& source) {
  if (source && FamilyOf(*source) != FamilyOf(destination)) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = fmt::format("the source {} is {}, but the destination {} is {}",
                                      ToString(*source), TitleOf(FamilyOf(*source)),
                                      ToString(destination), TitleOf(FamilyOf(destination))),
                 .remedy = "give two addresses of one family"};
  }
  Path path =
      PORTCAP_TRY(FamilyOf(destination) == Family::kIb
                      ? ResolveIb(host, std::get<IbAddress>(destination), As<IbAddress>(source))
                      : ResolveIp(host, std::get<IpAddress>(destination), As<IpAddress>(source)));
  for (const std::optional<Error>& obstacle : {CheckState(path.port), CheckPartition(path)}) {
    if (!path.obstacle) path.obstacle = obstacle;
  }
  for (const UnreadDevice& device : host.table.unread) {
    path.warnings.push_back(fmt::format("{} was not considered: {}", device.name, device.reason));
  }
  return path;
}

}  // namespace portcap
