// A snapshot, or several as pdsh gathers them.

#include "portcap/addr/snapshot.h"

#include <fmt/core.h>

#include "portcap/addr/test_host.h"
#include "portcap/base/text.h"
#include "portcap/tests/fuzz/hosts.h"
#include "portcap/tests/fuzz/target.h"
#include "portcap/tools/common/snapshot_stream.h"

namespace portcap::fuzz {
namespace {

void Run(std::string_view text) {
  const cli::SnapshotStream stream = *cli::SplitSnapshots(text, "input");
  Require(!stream.snapshots.empty(), "there is something to read or to refuse");
  for (const cli::SnapshotText& snapshot : stream.snapshots) {
    const Result<Host> host = ReadSnapshot(snapshot.json, snapshot.origin);
    if (!Succeeded(host)) {
      Require(host.error().cause.starts_with("input"), "an error names the file");
      continue;
    }
    CheckWrittenBack(*host);
    CheckResolves(*host);
  }
}

// One port and its links. A whole host is slow to read, and most changes to it touch nothing.
Host Around(Host host, const Port& port) {
  host.table.ports = {port};
  std::erase_if(host.links, [&](const Link& link) { return !port.HasNetdev(link.name); });
  const auto gone = [&](int link) { return FindLink(host.links, link) == nullptr; };
  std::erase_if(host.ip->addresses, [&](const LocalAddress& local) { return gone(local.link); });
  std::erase_if(host.ip->routes, [&](const Route& route) {
    return route.hops.empty() || gone(route.hops.front().link) || route.type > RouteType::kLocal;
  });
  return host;
}

// What the sample lacks: a VRF, gateways, several hops, and rules that jump.
Host Routed() {
  TestHost host;
  host.AddLink("red").vrf_table = 10;
  host.AddLink("e0", {"198.51.100.1/24", "2001:db8::1/64"});
  host.AddLink("e1", {"192.0.2.1/24"}).master = host.IndexOf("red");
  host.AddPort("card0", Protocol::kRoce, "e0", {V2(0, "198.51.100.1", "e0")});
  host.AddRoute("0.0.0.0/0", "e0", "198.51.100.9").hops.push_back({host.IndexOf("e1")});
  host.AddRoute("::/0", "e0", "2001:db8::9").from = Net("2001:db8::/64");
  host.AddRoute("203.0.113.0/25", "e1").type = RouteType::kBlackhole;
  host.AddRule({.priority = 5, .to = Net("203.0.113.0/24"), .action = RuleAction::kGoto});
  host.AddRule({.priority = 1000, .vrf = true, .suppress_prefix_length = 0});
  host.table.unread.push_back({"card1", "timed out"});
  return host;
}

// Without indentation or nulls, and with `label` before each line.
std::string Terse(const Host& host, std::string_view label = "") {
  const std::string snapshot = WriteSnapshot(host);
  std::string text;
  for (const std::string_view line : Split(Trim(snapshot), '\n')) {
    if (!line.ends_with("null,")) text += fmt::format("{}{}\n", label, Trim(line));
  }
  return text;
}

std::vector<std::string> Seeds() {
  const Host sample = *ReadSnapshot(Sample("tests/compatibility/snapshot_v1.json"), "the sample");
  std::vector<std::string> seeds{Terse(Routed())};
  for (const Port& port : sample.table.ports) seeds.push_back(Terse(Around(sample, port)));
  seeds.push_back("Welcome {\"a\": 1}\n" + Terse({}, "node1: ") + Terse({}, "[pod/a/b] ") +
                  Terse({}, "[1,0]<stdout>:") + "node2: no route to host\n");
  return seeds;
}

const bool kRegistered = Register({"snapshot", Form::kText, Run, Seeds});

}  // namespace
}  // namespace portcap::fuzz
