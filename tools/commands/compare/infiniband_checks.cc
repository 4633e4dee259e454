#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "portcap/base/text.h"
#include "portcap/tools/commands/compare/checks.h"

namespace portcap::compare {
namespace {

using enum Severity;

constexpr const char* kPartitionRemedy =
    "change the partitions in the subnet manager's configuration";

bool ShareAPartition(const Port& a, const Port& b) {
  return std::ranges::any_of(a.pkeys, [&](const PkeyEntry& own) {
    const PkeyEntry* other = FindPkey(b, own.pkey);
    return other != nullptr && CanTalk(own.pkey, other->pkey);
  });
}

std::string MembershipText(Pkey pkey) {
  return fmt::format("{} member of {}", pkey.full_member() ? "full" : "limited",
                     Pkey{pkey.partition()}.ToString());
}

std::string PartitionsOf(const End& end) {
  std::set<std::string> sorted;
  for (const PkeyEntry& entry : end.port->pkeys) sorted.insert(MembershipText(entry.pkey));
  return Join(std::vector(sorted.begin(), sorted.end()), ", ");
}

// The pkey of the IPoIB interface that is in the subnet.
std::optional<Pkey> IpoibPkeyIn(const End& end, const std::string& subnet) {
  for (const auto& [link, prefix, tentative] : end.addresses) {
    if (prefix.Subnet().ToString() == subnet) return IpoibPkey(*link);
  }
  return std::nullopt;
}

// A manager gives out each LID once. Virtual functions may share their card's.
std::vector<Class> WithOneLid(const Ends& island) {
  std::vector<Class> classes = Classify(island, [](const End& end) -> std::string {
    const Port& port = *end.port;
    if (port.lid.value_or(0) == 0 || port.gids.empty() || port.Has(Cap::kGrhRequired)) return "";
    return fmt::format("LID {}", *port.lid);
  });
  std::erase_if(classes, [](const Class& each) {
    return !each.SpansHosts() || std::ranges::all_of(each.ends, [&](const End* end) {
      return end->port->gids.front().gid == each.first().port->gids.front().gid;
    });
  });
  return classes;
}

}  // namespace

void CheckInfiniBandSubnet(const Ends& island, Report& report) {
  if (!island.front()->port->Has(Cap::kTechIb)) return;
  const auto describe = [](const End& end) {
    const Port& port = *end.port;
    std::vector<std::string> known;
    if (!port.gids.empty())
      known.push_back(fmt::format("prefix {:#x}", port.gids.front().gid.subnet_prefix()));
    if (port.sm_lid) known.push_back(fmt::format("manager at LID {}", *port.sm_lid));
    return Join(known, ", ");
  };
  std::vector<Class> classes = Clashing(Classify(island, describe), InOtherIbSubnets);
  if (classes.empty()) classes = WithOneLid(island);
  if (classes.empty()) return;
  report.Add({"ib_subnet", kWarning, "the ports seem to be in different InfiniBand subnets",
              "check the cabling, and that one subnet manager is the master: sminfo"},
             classes);
}

void CheckPartitions(const Ends& island, Report& report) {
  if (!island.front()->port->Has(Cap::kTechIb)) return;
  const auto strangers = [](const End& a, const End& b) {
    return !ShareAPartition(*a.port, *b.port);
  };
  if (const auto apart = Clashing(Classify(island, PartitionsOf), strangers); !apart.empty()) {
    return report.Add(
        {"partition", kError, "the ports share no partition in which one is a full member",
         kPartitionRemedy},
        apart);
  }
  const std::vector<Class> firsts = Classify(island, [](const End& end) {
    const std::vector<PkeyEntry>& pkeys = end.port->pkeys;
    return pkeys.empty() || pkeys.front().index != 0 ? "" : MembershipText(pkeys.front().pkey);
  });
  const std::vector<Class> apart = Clashing(firsts, [](const End& a, const End& b) {
    return !CanTalk(a.port->pkeys.front().pkey, b.port->pkeys.front().pkey);
  });
  if (apart.empty()) return;
  report.Add({"pkey_index", kWarning,
              "the pkeys at index 0 cannot talk, so programs that assume that index hang",
              "give the program the index that `portcap env nccl` (or ucx) prints on each host"},
             apart);
}

void CheckIpoibPartition(const std::string& subnet, const Ends& ends, Report& report) {
  std::set<std::uint16_t> partitions;
  const std::vector<Class> classes = Classify(ends, [&](const End& end) -> std::string {
    const std::optional<Pkey> pkey = IpoibPkeyIn(end, subnet);
    if (!pkey || end.port->pkeys.empty()) return "";
    partitions.insert(pkey->partition());
    // The interface claims full membership whatever the port has.
    const PkeyEntry* entry = FindPkey(*end.port, *pkey);
    if (entry == nullptr)
      return fmt::format("not a member of {}", Pkey{pkey->partition()}.ToString());
    return MembershipText(entry->pkey);
  });
  const auto any = [&](std::string_view start, bool several) {
    return std::ranges::any_of(classes, [&](const Class& each) {
      return each.value.starts_with(start) && (!several || each.SpansHosts());
    });
  };
  if (partitions.size() > 1 || any("not", false)) {
    report.Add(
        {"ipoib_partition", kError, subnet + " is not in one partition on all its hosts",
         "put the address on the interface of the right pkey, or add the port to that partition"},
        classes);
  } else if (any("limited", true)) {
    report.Add(
        {"limited_members", kError,
         fmt::format("in {}, limited members reach only full members, not one another", subnet),
         kPartitionRemedy},
        classes);
  }
}

}  // namespace portcap::compare
