// Resolve against the kernel's rdma_cm, on random networks. PORTCAP_SEED is the first network's
// seed, and PORTCAP_NETWORKS how many to try.

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "portcap/addr/resolve_family.h"
#include "portcap/base/rng.h"
#include "portcap/base/test_setting.h"
#include "portcap/base/text.h"
#include "portcap/tests/lab/fixture.h"

namespace portcap::lab {
namespace {

constexpr int kQuestionsPerNetwork = 80;

// d0 and d1 have rxe, d2 siw, e0 the mixed card's RoCE port, and `plain` no device.
constexpr char kLinks[] = R"(
  link add name plain up type dummy
  link add name vrf0 up type vrf table 10
  link add link d0 name d0.5 arp off up type vlan id 5
  link add link d0 name mac0 arp off up type macvlan
  link add link d0 name marker arp off up type macvlan
  link add link d2 name d2.5 arp off up type vlan id 5
  link add link d2 name mac2 arp off up type macvlan
  link add link d1 name d1.6 arp off master vrf0 up type vlan id 6
  link add link d1 name d1.7 arp off master vrf0 up type vlan id 7)";

// Draws from few addresses, so that they often meet. Each draw is a statement of its own, as the
// order of a call's arguments is the compiler's choice.
class Draws : public Rng {
 public:
  using Rng::Rng;

  // Replaces each <name> by a draw, and each {a|b|} by one of its parts.
  std::string Expand(std::string text, bool ipv6) {
    for (std::size_t at = 0; (at = text.find_first_of("<{")) != std::string::npos;) {
      const std::size_t end = text.find(text[at] == '<' ? '>' : '}', at);
      const std::string inside = text.substr(at + 1, end - at - 1);
      const std::vector<std::string_view> parts = Split(inside, '|');
      text.replace(at, end - at + 1,
                   text[at] == '<' ? Meaning(inside, ipv6) : parts[Below(parts.size())]);
    }
    return text;
  }

 private:
  static std::string_view Meaning(const std::string& name, bool ipv6) {
    static const std::map<std::string, std::array<std::string_view, 2>> meanings{
        {"link", {"{d0|d0|d1|d1|d2|e0|plain|d0.5|mac0|d2.5|mac2|d1.6|d1.7|vrf0}"}},
        {"net", {"{192.0.2.|198.51.100.|203.0.113.}", "{2001:db8::|2001:db8:1::|fd00:db8::}"}},
        {"host", {"<net>{1|2|3|65|66|129}", "<net>{1|2|3|8001|8002|1:1}"}},
        {"length", {"{24|24|24|26|25|32}", "{64|64|64|113|112|128}"}},
        {"prefix",
         {"{<net>0/24|<net>0/24|<net>64/26|<net>0/25|<host>|0.0.0.0/0}",
          "{<net>/64|<net>/64|<net>8000/113|2001:db8::/32|<host>|::/0}"}},
        {"flags",
         {"{||||||scope link|scope host|noprefixroute|metric 5|preferred_lft 0}",
          "nodad {|||||preferred_lft 0|noprefixroute|metric 5}"}},
        {"via", {"via <net>{9|10} dev <link> onlink", "via fe80::{9|10} dev <link>"}},
        {"table", {"{main|main|main|100|101|10}"}},
        {"place", {"<prefix> table <table> metric {1|2|5|256}"}},
        {"extra",
         {"{||||src <host>|tos 0x10}", "{||||src <host>|pref high|pref low|from <prefix>}"}},
        {"selector",
         {"{from <prefix>|from <prefix>|to <prefix>|oif <link>|from <host> to <prefix>|"
          "fwmark 1|fwmark 0/1|iif lo|iif d0|ipproto tcp|uidrange 5-9|}"}},
        {"action",
         {"{table <table>|table 100|table 101|table <table> suppress_prefixlength <cut>|"
          "goto <later>|unreachable|nop}"}},
        {"cut", {"{0|24}", "{0|64}"}},
        {"later", {"{30|40|50|32766}"}}};
    const auto& [four, six] = meanings.at(name);
    return ipv6 && !six.empty() ? six : four;
  }
};

// Commands for `ip -batch`, of which the kernel may refuse some.
struct Network {
  std::string build;
  std::string undo;
};

Network Invent(Draws& draws, bool ipv6) {
  Network network;
  const auto add = [&](std::size_t least, std::size_t most, const char* pattern) {
    for (std::size_t i = least + draws.Below(most - least + 1); i > 0; --i) {
      network.build += draws.Expand(pattern, ipv6) + "\n";
    }
  };
  add(4, 12, "address add <host>/<length> dev <link> <flags>");
  add(0, 1, "address add <host> dev lo");
  if (ipv6) add(1, 5, "address add fe80::{1|2|3}/64 dev <link> nodad");
  add(0, 4, "route append <place> dev <link> <extra>");
  // Appending among IPv6 gateways would make routes that the kernel leaves out of its dump.
  add(0, 5, ipv6 ? "route add <place> <via> <extra>" : "route append <place> <via> <extra>");
  add(0, 1, "route add <place> nexthop <via> nexthop <via>");
  add(0, 2, "route add {throw|throw|unreachable|blackhole|prohibit} <place>");
  if (draws.OneIn(6)) add(1, 1, "route add {local <net>66 dev <link>|<place> dev lo}");
  const bool routes_name_sources = network.build.find(" from ") != std::string::npos;
  for (const int priority : {10, 20, 30, 40, 50}) {
    if (draws.OneIn(2)) continue;
    network.build += draws.Expand(
        fmt::format("rule add pref {} {{|||not}} <selector> <action>\n", priority), ipv6);
    network.undo += fmt::format("rule delete pref {}\n", priority);
  }
  // Once a neighbouring route is deleted, the kernel may miss an IPv6 route that names a source.
  if (draws.OneIn(5) && !(ipv6 && routes_name_sources)) {
    const std::string link = draws.Expand("{d0.5|d2.5|plain|e0|d1.6}", ipv6);
    network.build += "link set " + link + " down\n";
    network.undo += "link set " + link + " up\n";
  }
  network.undo += "address flush scope global\naddress flush scope link\n";
  if (!ipv6) network.undo += "address flush to 192.0.0.0/2\n";
  network.undo += "route flush table all proto boot\n";
  return network;
}

void Apply(const std::string& batch, bool ipv6) {
  Shell(fmt::format("ip -{} -force -batch - <<END || :\n{}END", ipv6 ? 6 : 4, batch));
}

std::string Summarize(const Result<Path, NoPath>& path) {
  if (path) return fmt::format("{}, from {}", path->port.Name(), ToString(path->source));
  if (path.error().code == ErrorCode::kAddressNotLocal) return "fails: not local";
  return path.error().code == ErrorCode::kNoRoute ? "fails: no route" : "fails: no port";
}

struct Question {
  IpAddress destination;
  std::optional<IpAddress> source;
};

std::string KernelAnswer(const Host& host, const Question& question) {
  const Result<CmId> id = AskKernel(question.destination, question.source);
  if (!id) {
    if (id.error().os_error == ENODEV) return "fails: no port";
    const bool not_local = id.error().os_error == EADDRNOTAVAIL && question.source;
    return not_local ? "fails: not local" : "fails: no route";
  }
  const CmBinding binding = Must(id->QueryBinding());
  return fmt::format("{}, from {}", PortOf(host, binding),
                     ToString(Endpoint::FromSockaddr(binding.source).value().address));
}

Question Ask(Draws& draws, const Host& host, bool ipv6) {
  Question question{IpAddress::Parse(draws.Expand("{<host>|<net>7|<net>70}", ipv6)).value()};
  if (ipv6 && draws.OneIn(6)) {
    question.destination = IpAddress::Parse(draws.Expand("fe80::{1|7}", ipv6)).value();
    question.destination.scope = FindLink(host.links, draws.Expand("<link>", ipv6))->index;
  }
  if (draws.OneIn(2)) return question;
  const LocalAddress& local = host.ip->addresses[draws.Below(host.ip->addresses.size())];
  const IpAddress& own = local.prefix.address;
  const bool usable = own.family == question.destination.family && !own.IsLoopback();
  question.source =
      usable ? own.WithScope(local.link) : IpAddress::Parse(draws.Expand("<host>", ipv6));
  return question;
}

struct Tally {
  int paths = 0;
  int failures = 0;
  int unpredictable = 0;
};

// Empty if we agree with the kernel.
std::string Compare(const Host& host, const Question& question, Tally& tally) {
  const std::string kernel = KernelAnswer(host, question);
  const Result<Path, NoPath> path = Resolve(host, question.destination, question.source);
  const bool fails = kernel.starts_with("fails");
  if (kernel == Summarize(path)) {
    ++(fails ? tally.failures : tally.paths);
    return "";
  }
  Words possible;
  for (const auto& outcome : PossibleIpPaths(host, question.destination, question.source)) {
    possible.push_back(Summarize(outcome));
  }
  const std::string warnings = path ? Join(path->warnings, "; ") : "";
  const bool named = fails ? !path || warnings.find("instead fail") != std::string::npos
                           : warnings.find("instead pick " + kernel) != std::string::npos;
  if (named && std::ranges::count(possible, kernel) > 0) {
    ++tally.unpredictable;
    return "";
  }
  return fmt::format("to {} from {}: the kernel says [{}], and we say [{}] {}\n",
                     Endpoint{question.destination}.ToString(),
                     question.source ? Endpoint{*question.source}.ToString() : "anywhere", kernel,
                     Join(possible, "] or ["), path ? warnings : path.error().cause);
}

using RandomRouteTest = LabTest;

TEST_F(RandomRouteTest, ResolveAgreesWithTheKernel) {
  AddDevices({"rxe1", "siw2", "rxe0"});
  AddMixedCard();
  Ip(kLinks);
  const auto first = Setting<std::uint32_t>("PORTCAP_SEED", 1);
  const auto networks = Setting<std::uint32_t>("PORTCAP_NETWORKS", 24);
  Tally tally;
  for (std::uint32_t seed = first; seed < first + networks; ++seed) {
    const bool ipv6 = seed % 2 == 0;
    Draws draws(seed);
    const Network network = Invent(draws, ipv6);
    // The marker's GID comes last. Of host scope or link-local, it is hardly ever a source.
    const std::string marker =
        (ipv6 ? "fe80::ffff:" : "203.0.113.") + std::to_string(140 + seed % 100);
    Apply(fmt::format("{}address add {} dev marker {}\n", network.build, marker,
                      ipv6 ? "nodad" : "scope host"),
          ipv6);
    Host host = AwaitGid(marker);
    std::string disagreements;
    for (int i = 0; i < kQuestionsPerNetwork; ++i) {
      const Question question = Ask(draws, host, ipv6);
      if (Compare(host, question, tally).empty()) continue;
      host = ReadHost();  // An IPv6 address gets its local route a moment after it is usable.
      disagreements += Compare(host, question, tally);
    }
    EXPECT_TRUE(disagreements.empty()) << "PORTCAP_SEED=" << seed << "\n"
                                       << network.build << disagreements;
    Apply(network.undo, ipv6);
  }
  fmt::print("{} networks: agreed on {} paths and {} failures; {} picks were among those named\n",
             networks, tally.paths, tally.failures, tally.unpredictable);
  EXPECT_GT(tally.paths, 0);
}

}  // namespace
}  // namespace portcap::lab
