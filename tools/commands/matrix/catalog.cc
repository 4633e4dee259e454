#include "portcap/tools/commands/matrix/catalog.h"

#include <fmt/core.h>

#include "portcap/tools/commands/matrix/scenarios/roles.h"

namespace portcap::matrix {
namespace {

Target Mixed(std::string name, int port, Protocol protocol) {
  return {.name = name + std::to_string(port),
          .kind = std::move(name),
          .device = "mixed0",
          .port = port,
          .protocol = protocol,
          .data_path = false,
          .driver = "portcap_mixed",
          .modules = {"portcap_mixed", "ib_ipoib", "veth"}};
}

Role Rping(std::string_view side) {
  return {.command = "rping " + std::string(side) +
                     R"( -V -C 3 -S 100 -a "$PORTCAP_SERVER_ADDRESS" -p "$PORTCAP_SERVICE")"};
}

Role Ucmatose(std::string_view side) {
  return {.command = fmt::format(
              R"(ucmatose -C 3 -S 100 {} "$PORTCAP_SERVER_ADDRESS" -p "$PORTCAP_SERVICE")", side)};
}

constexpr char kCmtime[] = R"(cmtime -c 72 -p "$PORTCAP_SERVICE")";

}  // namespace

const std::vector<Target>& SimTargets() {
  static const std::vector<Target> targets{
      {"sim-ib", "sim-ib", "mixed0", 1, Protocol::kInfiniBand},
      {"sim-roce", "sim-roce", "mixed0", 2, Protocol::kRoce},
      {"sim-iwarp", "sim-iwarp", "iwarp0", 1, Protocol::kIwarp}};
  return targets;
}

const std::vector<Target>& GuestTargets() {
  static const std::vector<Target> targets{
      {"rxe", "rxe", "rxe0", 1, Protocol::kRoce, true, "rxe", {"rdma_rxe", "veth"}},
      {"siw", "siw", "siw0", 1, Protocol::kIwarp, true, "siw", {"siw", "veth"}},
      Mixed("mixed-ib", 1, Protocol::kInfiniBand),
      Mixed("mixed-roce", 2, Protocol::kRoce),
      Mixed("mixed-roce", 1, Protocol::kRoce),
      Mixed("mixed-ib", 2, Protocol::kInfiniBand),
      {.name = "none", .kind = "none", .data_path = false}};
  return targets;
}

// Those that leave the network as it is come first, so that they share one.
const std::vector<Scenario>& BuiltInScenarios() {
  constexpr Needs kRping{.data_path = true, .program = "rping"};
  constexpr Needs kUcmatose{.data_path = true, .program = "ucmatose"};
  constexpr Needs kEthernet{.without_cap = Cap::kTechIb};
  constexpr Needs kIwarpAlone{.one_host = true, .kernel = true, .cap = Cap::kIwCm};
  constexpr Needs kIpoib{.cap = Cap::kIpoib};
  static const std::vector<Scenario> scenarios{
      {"table",
       "The port's flags match the kernel clients that attached to it",
       {},
       {CheckTable},
       {.kernel = true}},
      {"route",
       "`route` gives the kernel's port, source, GID and pkey, from a snapshot too",
       {},
       {CheckRoute},
       {.kernel = true}},
      {"connect",
       "A handshake with private data; the QP has the path's indices",
       {ServeCall},
       {MakeCall}},
      {"transfer",
       "SEND, RDMA WRITE and RDMA READ, verified",
       {ServePing},
       {Ping},
       {.data_path = true}},
      {"reject",
       "A reject with data, and a request dropped unanswered",
       {ServeRejects},
       {GetRejected}},
      {"no-listener", "Nobody listens", {}, {CallNobody}},
      {"private-data",
       "At, and one byte past, each limit in the table",
       {ServePrivateData},
       {SendPrivateData}},
      {"read-depth",
       "Unequal, zero and excessive read depths",
       {ServeReadDepths},
       {OfferReadDepths}},
      {"client-disconnect",
       "The client disconnects; receives are flushed",
       {ServeUntilHungUp},
       {HangUp}},
      {"server-disconnect",
       "The server disconnects; receives are flushed",
       {ServeAndHangUp},
       {GetHungUp}},
      {"af-ib",
       "Connecting by GID works, on RoCE by way of its IP address",
       {ServeAfIb},
       {CallByGid},
       {.one_host = true}},
      {"rping-server", "Our client against `rping -s`", Rping("-s"), {CallRping}, kRping},
      {"rping-client", "`rping -c` against our server", {ServeRping}, Rping("-c"), kRping},
      {"ucmatose-server",
       "Our client against `ucmatose`",
       Ucmatose("-b"),
       {CallUcmatose},
       kUcmatose},
      {"ucmatose-client",
       "`ucmatose -s` against our server",
       {ServeUcmatose},
       Ucmatose("-s"),
       kUcmatose},
      {"foreign-service",
       "`ping` to a TCP service that is not iWARP says so, and leaves the kernel alone",
       {},
       {PingForeignService},
       kIwarpAlone},
      {.name = "cable-pull",
       .summary = "The carrier goes and comes back, and connecting works again",
       .server = {ServeTwoCalls},
       .client = {PullCable},
       .needs = kEthernet,
       .changes_network = true},
      {.name = "link-flap",
       .summary = "The link goes down, connecting fails at once, and works again when it is up",
       .server = {ServeTwoCalls},
       .client = {FlapLink},
       .changes_network = true},
      {.name = "address-removed",
       .summary = "The address goes from under a connection, and comes back",
       .server = {ServeTwoCalls},
       .client = {RemoveAddress},
       .changes_network = true},
      {.name = "device-removed",
       .summary = "The device goes from under a connection",
       .server = {ServeUntilRemoved},
       .client = {RemoveDevice},
       .changes_network = true},
      {"vlan",
       "A connection on a VLAN of the port's netdev",
       {ServeCall},
       {MakeCall},
       kEthernet,
       {"vlan", "lab0.100", "8021q"}},
      {.name = "bond-failover",
       .summary = "The port is on a bond, and a connection outlives its failover",
       .server = {ServeAcrossFailover},
       .client = {FailOverBond},
       .needs = {.data_path = true, .without_cap = Cap::kTechIb},
       .stack = {"bond", "bond0", "bonding"},
       .changes_network = true},
      {.name = "bond-members",
       .summary = "A bond spans two RoCE devices, and the path follows its failover",
       .server = {ServeTwoCalls},
       .client = {FailOverToOtherDevice},
       .needs = {.one_host = true, .cap = Cap::kEthAh},
       .stack = {"bond-members", "bond0", "bonding"},
       .changes_network = true},
      {"pkey-full",
       "A connection in a partition other than the default",
       {ServeCall},
       {CallAsFullMember},
       kIpoib,
       {"pkey-full", "ib0.8001"}},
      {"pkey-limited",
       "A limited member is reported as one, and cannot reach another",
       {},
       {CallAsLimitedMember},
       kIpoib,
       {"pkey-limited", "ib0.8002"}},
      {"pkey-absent",
       "The interface's partition is not in the port's table",
       {},
       {CallAsNonMember},
       kIpoib,
       {"pkey-absent", "ib0.8003"}},
      {.name = "fault-foreign-reply",
       .summary = "The kernel outlives a request to a TCP service that is not iWARP",
       .client = {CallForeignService},
       .needs = kIwarpAlone,
       .reproduces_fault = true},
      {.name = "fault-terminate-flags",
       .summary = "A Terminate's flags show the header that it quotes",
       .client = {ProvokeTerminate},
       .needs = kIwarpAlone,
       .reproduces_fault = true},
      {.name = "fault-empty-read",
       .summary = "An empty READ is answered while the QP is sending",
       .client = {ReadNothingFromBusySender},
       .needs = kIwarpAlone,
       .reproduces_fault = true},
      {.name = "fault-first-message",
       .summary = "A message that follows the MPA reply at once arrives",
       .client = {SendRightAfterReply},
       .needs = kIwarpAlone,
       .reproduces_fault = true},
      {.name = "fault-opening-listener",
       .summary = "A listener hears a client that connects as it opens",
       .client = {CallOpeningListener},
       .needs = kIwarpAlone,
       .reproduces_fault = true},
      {.name = "fault-path-migration",
       .summary = "A notice of path migration with no alternate path leaks nothing",
       .client = {MigrateWithoutAlternatePath},
       .needs = {.data_path = true, .one_host = true, .cap = Cap::kIbCm},
       .changes_network = true,
       .reproduces_fault = true},
      {.name = "fault-second-lookup",
       .summary = "A refused lookup on an id that has a route does no harm",
       .client = {ResolveRoutedIdAgain},
       .needs = {.one_host = true, .kernel = true, .cap = Cap::kEthAh},
       .reproduces_fault = true},
      {.name = "fault-many-queues",
       .summary = "One process makes 72 small QPs",
       .server = {.command = fmt::format(R"(exec {} -b "$PORTCAP_SERVER_ADDRESS")", kCmtime)},
       // It exits with 0 even if it could not make a QP.
       .client = {.command = fmt::format(
                      R"(said=$({} -s "$PORTCAP_SERVER_ADDRESS" 2>&1) && ! grep fail <<<"$said")",
                      kCmtime)},
       .needs = {.data_path = true, .one_host = true, .kernel = true, .program = "cmtime"},
       .reproduces_fault = true,
       .daemon = true}};
  return scenarios;
}

bool NeedsRig(const Scenario& scenario) {
  return scenario.changes_network || scenario.stack.name != Stack().name;
}

bool NeedsKernelDevice(const Scenario& scenario) {
  return scenario.needs.kernel || NeedsRig(scenario);
}

bool Applies(const Scenario& scenario, const Target& target, std::string_view topology) {
  const Needs& needs = scenario.needs;
  const Caps caps = CapsOf(target.protocol);
  if (target.device.empty() && !scenario.users_own) return false;
  if (topology != kOneHost && (needs.one_host || !target.data_path)) return false;
  if ((topology == kSimServer || topology == kSimClient) && NeedsKernelDevice(scenario))
    return false;
  return (target.data_path || !needs.data_path) && (!needs.cap || caps.Has(*needs.cap)) &&
         (!needs.without_cap || !caps.Has(*needs.without_cap));
}

std::span<const Deviation> KnownDeviations() {
  constexpr std::string_view kServerSendsFirst =
      "ucmatose's server sends first, which iWARP forbids: siw drops the connection whenever that "
      "data arrives together with the MPA reply";
  constexpr std::string_view kTerminated = "siw: got TERMINATE. layer 0, type 1, code 2";
  constexpr std::string_view kEmptyRead =
      "siw ends the connection if an empty READ, such as the one by which Disconnect confirms "
      "delivery, arrives while it is still sending";
  constexpr std::string_view kFlapFails = "Connecting once the link is up again: fails";
  constexpr std::string_view kQp1Stays =
      "rxe puts QP1 in the error state when its netdev is set down and never resets it, so the "
      "device cannot connect until it is made again";
  static constexpr Deviation kDeviations[] = {
      {.scenario = "ucmatose-server",
       .driver = "siw",
       .symptom = "CONNECT_ERROR, status -22",
       .reason = kServerSendsFirst},
      {.scenario = "ucmatose-client",
       .driver = "siw",
       .symptom = "CONNECT_ERROR, error: -22",
       .reason = kServerSendsFirst},
      {.scenario = "rping-server",
       .driver = "siw",
       .topology = "one-host",
       .symptom = kTerminated,
       .reason = kEmptyRead},
      {.scenario = "ucmatose-client",
       .driver = "siw",
       .topology = "one-host",
       .symptom = kTerminated,
       .reason = kEmptyRead},
      {.scenario = "rping-client",
       .symptom = "DISCONNECT EVENT...\nrdma_get_cm_event: Bad file descriptor",
       .reason = "rping closes its event channel as it ends, and fails if its other thread reads "
                 "the channel before the process has gone"},
      {.scenario = "link-flap",
       .driver = "rxe",
       .kernel = "6.12",
       .symptom = kFlapFails,
       .reason = kQp1Stays},
      {.scenario = "link-flap",
       .driver = "rxe",
       .kernel = "newest",
       .symptom = kFlapFails,
       .reason = kQp1Stays},
      {.scenario = "bond-failover",
       .driver = "rxe",
       .symptom = "the old connection is lost",
       .reason = "Linux deletes a bond's GIDs at failover and adds them anew, and rxe cannot send "
                 "from the entry that a live QP still holds"}};
  return kDeviations;
}

}  // namespace portcap::matrix
