#include "portcap/tools/commands/ping/diagnose.h"

#include <fmt/core.h>
#include <infiniband/verbs.h>

#include <cerrno>

#include "portcap/base/text.h"
#include "portcap/tools/commands/ping/gids.h"

namespace portcap::ping {
namespace {

// Either part may be empty.
struct Diagnosis {
  std::string reason;
  std::string remedy;
};

// Small messages passed, so the path is there.
Diagnosis OfSize(const Failure& failure, const Plan& plan) {
  const std::uint32_t passed = *failure.passed;
  const int mtu = std::min(plan.client.mtu, plan.server.mtu);
  const bool one_packet = std::cmp_less_equal(*failure.size, mtu);
  if (plan.client.mtu != plan.server.mtu && !one_packet) {
    return {fmt::format("the path MTU is {} on the client and {} on the server", plan.client.mtu,
                        plan.server.mtu),
            fmt::format("use --mtu {} at both ends", mtu)};
  }
  if (failure.size <= passed || !one_packet) {
    return {"packets as large passed before, so some are being lost, or the link has just failed",
            "look for drops, and for flow control that differs between ports and switches: "
            "portcap doctor --sample 5s"};
  }
  const bool back = failure.step == Step::kRead;
  const bool usable = IsPathMtu(static_cast<int>(passed));
  return {fmt::format("small messages pass (up to {} bytes) and large ones do not, on the way to "
                      "the {}",
                      passed, NameOf(back ? Role::kClient : Role::kServer)),
          fmt::format("raise the MTU of the switches and routers on the way{}",
                      usable ? fmt::format(", or use --mtu {}", passed) : "")};
}

std::optional<Diagnosis> OfChosenGids(const Plan& plan, const Sides& sides, PortPair ports) {
  if (!sides.client.choices.gid_index && !sides.server.choices.gid_index) return std::nullopt;
  const auto best = ChooseGids(sides.host, ports.client->gids, ports.server->gids, sides.addressed);
  const GidEntry& own = plan.client.gid;
  const GidEntry& peer = plan.server.gid;
  if (!best || (best->own == own && best->peer == peer)) return std::nullopt;
  const std::optional<Error> doubt = DoubtRoute(sides.host, own, peer);
  return Diagnosis{IsLinkLocal(own) || IsLinkLocal(peer) ? "a link-local GID is not routed"
                   : doubt                               ? doubt->cause
                                                         : "",
                   fmt::format("use GID index {} on the client and {} on the server",
                               best->own.index, best->peer.index)};
}

// Nothing at all came back.
Diagnosis OfSilence(const Plan& plan, const Sides& sides, PortPair ports,
                    const std::optional<Error>& server_doubt) {
  const End& client = plan.client;
  const End& server = plan.server;
  const bool ethernet = !ports.client->Has(Cap::kTechIb);
  if (ports.client->Has(Cap::kEthAh)) {
    if (const std::optional<Diagnosis> finding = OfChosenGids(plan, sides, ports)) return *finding;
    if (IsLinkLocal(client.gid)) {
      return {"a link-local GID is not routed", "give both netdevs addresses of one family"};
    }
  }
  if (const auto doubt = ethernet ? DoubtRoute(sides.host, client.gid, server.gid) : std::nullopt) {
    return {doubt->cause, doubt->remedy};
  }
  if (server_doubt) return {"on the server, " + server_doubt->cause, server_doubt->remedy};
  if (plan.addressing != Addressing::kRdmaCm &&
      (client.tos | server.tos | client.service_level | server.service_level) != 0) {
    return {fmt::format("ToS {} and SL {} were sent, and ToS {} and SL {} were to come back",
                        client.tos, client.service_level, server.tos, server.service_level),
            "try without --tos and --sl; if that passes, a switch drops the class"};
  }
  if (!ethernet) {
    const bool apart = client.gid.gid.subnet_prefix() != server.gid.gid.subnet_prefix();
    return {
        apart ? "their subnet prefixes differ" : "",
        "check that the two are on one subnet: `ibnetdiscover` on one host must list the other"};
  }
  return {"", fmt::format("run `ping -I {} {}`; if that passes, check that {} gets through",
                          ShellQuote(client.gid.netdev.value_or("NETDEV")),
                          IpAddress::FromGid(server.gid.gid).ToString(),
                          plan.addressing == Addressing::kRdmaCm ? "TCP, in full-sized packets,"
                          : client.gid.type == GidType::kRoceV1  ? "EtherType 0x8915"
                                                                 : "UDP port 4791")};
}

// On Ethernet, the move to RTR is where the kernel looks up the route and the neighbour.
bool IsSilence(const Failure& failure) {
  if (failure.step == Step::kRtr) {
    return failure.os_error == ETIMEDOUT || failure.os_error == ENETUNREACH ||
           failure.os_error == EHOSTUNREACH;
  }
  // rxe flushes a request whose packet its own netdev will not take.
  return failure.status == IBV_WC_WR_FLUSH_ERR || failure.code == ErrorCode::kUnreachable ||
         failure.code == ErrorCode::kTimedOut || failure.code == ErrorCode::kNoRoute;
}

}  // namespace

Failure Diagnose(Failure failure, const Plan& plan, const Sides& sides, PortPair ports,
                 const std::optional<Error>& server_doubt) {
  Diagnosis finding;
  if (failure.passed && failure.size) {
    if (IsSilence(failure) || plan.client.mtu != plan.server.mtu) finding = OfSize(failure, plan);
  } else if (IsSilence(failure)) {
    finding = OfSilence(plan, sides, ports, server_doubt);
    if (failure.step == Step::kRtr) failure.code = ErrorCode::kUnreachable;
  }
  if (failure.role == Role::kServer) failure.cause = "on the server, " + failure.cause;
  if (!finding.reason.empty()) failure.cause += "; " + finding.reason;
  if (!finding.remedy.empty()) failure.remedy = finding.remedy;
  return failure;
}

}  // namespace portcap::ping
