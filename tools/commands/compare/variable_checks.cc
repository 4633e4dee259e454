#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "portcap/base/text.h"
#include "portcap/tools/commands/compare/checks.h"
#include "portcap/tools/commands/env/pickers.h"
#include "portcap/tools/common/port_view.h"
#include "portcap/tools/common/reach.h"
#include "portcap/tools/common/words.h"

namespace portcap::compare {
namespace {

using enum Severity;

// Settings that mark packets or choose a transport, and so must be alike on all hosts of a job.
constexpr const char* kAlikeEverywhere[] = {"NCCL_IB_TC", "NCCL_NET", "UCX_IB_TRAFFIC_CLASS",
                                            "UCX_TLS"};

const Variables& VariablesOf(const NamedSnapshot& member) {
  static const Variables none;
  return member.facts.variables ? member.facts.variables->values : none;
}

// One library's choices on all hosts.
class LibraryReview {
 public:
  LibraryReview(std::string name, env::Picker picker, const Networks& networks, Report& report)
      : name_(std::move(name)), networks_(networks), report_(report) {
    for (const End& end : networks.ends()) {
      const std::optional<doctor::Settings>& settings = end.member->facts.variables;
      if (settings && settings->HasVariableOf(name_)) configured_.insert(end.member);
    }
    if (configured_.empty()) return;
    for (const End& end : networks.ends()) {
      if (&end != networks.Of(end.member).data()) continue;
      const NamedSnapshot& member = *end.member;
      const cli::Version version = member.facts.VersionOf(cli::Lower(name_)).value_or(env::kNewest);
      for (env::Pick& pick : picker(member.host.table, VariablesOf(member), version)) {
        if (pick.skipped.empty()) picks_.emplace(pick.port, std::move(pick));
      }
    }
  }

  void CheckPorts() const {
    const std::vector<Class> apart = Conflicts(
        networks_.All(), [&](const End& end) { return PortsText(end); },
        [&](const End& a, const End& b) {
          return !AnyPicks(
              a, b, [](const End& x, const End& y) { return Affinity(x, y) != Closeness::kApart; });
        });
    if (apart.empty()) return;
    report_.Add(
        {"variable_ports", kWarning, name_ + " takes ports that cannot reach each other", Remedy()},
        apart);
  }

  void CheckGids(const Ends& island) const {
    if (!island.front()->port->Has(Cap::kEthAh)) return;
    const auto text = [&](const End& end) { return GidText(end); };
    const std::vector<Class> apart =
        Conflicts(island, text, [&](const End& a, const End& b) { return text(a) != text(b); });
    if (apart.empty()) return;
    report_.Add({"variable_gid", kError,
                 name_ + " takes GIDs of different kinds, which cannot talk", Remedy()},
                apart);
  }

  void CheckPkeys(const Ends& island) const {
    if (!island.front()->port->Has(Cap::kTechIb)) return;
    const auto text = [&](const End& end) {
      const PkeyEntry* entry = PickOf(end).pkey;
      return entry == nullptr ? "" : "pkey " + entry->pkey.ToString();
    };
    const std::vector<Class> apart = Conflicts(island, text, [&](const End& a, const End& b) {
      return !CanTalk(PickOf(a).pkey->pkey, PickOf(b).pkey->pkey);
    });
    if (apart.empty()) return;
    report_.Add({"variable_partition", kError, name_ + " takes pkeys that cannot talk", Remedy()},
                apart);
  }

 private:
  using PairTest = std::function<bool(const End&, const End&)>;

  // With none of its variables set on either host, there is no sign that the two use the library.
  std::vector<Class> Conflicts(const Ends& ends,
                               const std::function<std::string(const End&)>& text_of,
                               const PairTest& clash) const {
    if (configured_.empty()) return {};
    const auto marked = [&](const End& end) {
      const std::string text = text_of(end);
      return text.empty() || configured_.contains(end.member) ? text : text + ", by default";
    };
    return Clashing(Classify(ends, marked), [&](const End& a, const End& b) {
      return (configured_.contains(a.member) || configured_.contains(b.member)) && clash(a, b);
    });
  }

  // An empty one if the library leaves the port out.
  const env::Pick& PickOf(const End& end) const {
    const auto pick = picks_.find(end.port);
    return pick == picks_.end() ? none_ : pick->second;
  }

  // Whether any port that it takes on a's host passes the test with any that it takes on b's.
  bool AnyPicks(const End& a, const End& b, const PairTest& test) const {
    for (const End& here : networks_.Of(a.member)) {
      for (const End& there : networks_.Of(b.member)) {
        if (picks_.contains(here.port) && picks_.contains(there.port) && test(here, there))
          return true;
      }
    }
    return false;
  }

  // All that it takes on the end's host.
  std::string PortsText(const End& end) const {
    if (!picks_.contains(end.port)) return "";
    std::vector<std::string> ports;
    for (const End& own : networks_.Of(end.member)) {
      if (picks_.contains(own.port))
        ports.push_back(fmt::format("{} ({})", own.port->Name(), cli::TransportOf(*own.port)));
    }
    return Join(ports, ", ");
  }

  std::string GidText(const End& end) const {
    const GidEntry* entry = PickOf(end).gid;
    if (entry == nullptr || !entry->type) return "";
    const IpAddress address = IpAddress::FromGid(entry->gid);
    return fmt::format("{}, {}", address.IsLinkLocal() ? "link-local" : TitleOf(address.family),
                       cli::TitleOf(entry->type));
  }

  std::string Remedy() const {
    return fmt::format("on each host, use the settings that `portcap env {}` prints",
                       cli::Lower(name_));
  }

  const std::string name_;
  const Networks& networks_;
  Report& report_;
  std::set<const NamedSnapshot*> configured_;
  std::map<const Port*, env::Pick> picks_;
  const env::Pick none_{};
};

void CheckAlike(const Networks& networks, const std::string& name, Report& report) {
  const std::vector<Class> classes = Classify(networks.All(), [&](const End& end) -> std::string {
    if (!end.member->facts.variables) return "";
    const std::string_view value = Trim(env::ValueOf(VariablesOf(*end.member), name));
    const std::optional<int> number = ParseNumber<int>(value);
    if (value.empty()) return "not set";
    return number ? std::to_string(*number) : std::string(value);
  });
  if (classes.size() < 2) return;
  report.Add({"variable_differs", kWarning, name + " differs between the hosts",
              "give it one value on all hosts of a job"},
             classes);
}

void CheckVersions(const Networks& networks, const std::string& library, Report& report) {
  const std::vector<Class> classes = Classify(networks.All(), [&](const End& end) {
    const std::optional<cli::Version> version = end.member->facts.VersionOf(cli::Lower(library));
    return version ? version->ToString() : "";
  });
  if (classes.size() < 2) return;
  report.Add({"library_version", kWarning, "the hosts have different versions of " + library,
              "install one version on all hosts, unless the job brings its own"},
             classes);
}

}  // namespace

void CheckVariables(const Networks& networks, std::span<const Ends> islands, Report& report) {
  constexpr std::pair<const char*, env::Picker> kLibraries[] = {{"NCCL", env::NcclPicks},
                                                                {"UCX", env::UcxPicks}};
  for (const auto& [name, picker] : kLibraries) {
    const LibraryReview review(name, picker, networks, report);
    CheckVersions(networks, name, report);
    review.CheckPorts();
    for (const Ends& island : islands) {
      review.CheckGids(island);
      review.CheckPkeys(island);
    }
  }
  for (const char* name : kAlikeEverywhere) CheckAlike(networks, name, report);
}

}  // namespace portcap::compare
