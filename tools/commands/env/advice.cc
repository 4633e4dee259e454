#include "portcap/tools/commands/env/advice.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/addr/link_addresses.h"
#include "portcap/base/printable.h"
#include "portcap/base/text.h"
#include "portcap/tools/common/reach.h"

namespace portcap::env {
namespace {

using Picker = std::vector<Pick> (*)(const PortTable&, const Variables&);

// The shell's quoting is no help against the library's own syntax.
std::string CheckName(const Port& port, std::string_view special) {
  const std::string& name = port.device.name;
  const bool fits = name.find_first_of(special) == std::string::npos && Printable(name) == name;
  return fits ? ""
              : "its name cannot be written in these settings; see: rdma dev set DEV name NAME";
}

std::string HandWiredDemand(const Port& port) {
  if (port.Has(Cap::kIwCm)) return "it is iWARP, which connects only through rdma_cm";
  return CheckName(port, ",:^[");
}

std::string LibfabricDemand(const Port& port) {
  if (!port.netdev && port.netdevs.empty()) return "it has no netdev, which rdma_cm needs";
  const auto plain = [](const std::string& name) { return Printable(name) == name; };
  return std::ranges::all_of(port.netdevs, plain) ? CheckName(port, "")
                                                  : "a netdev's name has control characters";
}

// The variable is expanded without quotes.
std::string PerftestDemand(const Port& port) { return CheckName(port, " *?["); }

std::string PortList(std::vector<Choice> chosen) {
  std::ranges::sort(chosen, {}, &Choice::port);  // The table's order.
  std::vector<std::string> names;
  names.reserve(chosen.size());
  for (const Choice& choice : chosen) {
    names.push_back(fmt::format("{}:{}", choice.port->device.name, choice.port->number));
  }
  return Join(names, ",");
}

// The number that `of` gives for every port. If they differ, it says so.
template <typename Of>
std::optional<int> Shared(Advice& advice, std::string_view what, Of of) {
  const int first = of(advice.chosen.front());
  if (std::ranges::all_of(advice.chosen, [&](const Choice& c) { return of(c) == first; }))
    return first;
  advice.warnings.push_back(
      fmt::format("no single {} is right for all ports, so none is set", what));
  return std::nullopt;
}

std::optional<int> SharedGidIndex(Advice& advice) {
  return Shared(advice, "GID index", [](const Choice& choice) { return choice.gid->index; });
}

// What the library would do wrong with the settings so far.
std::vector<std::string> Misses(const Advice& advice, const Host& host, Picker picker) {
  std::vector<std::string> misses;
  const std::vector<Pick> picks = picker(host.table, advice.set);
  for (const Choice& choice : advice.chosen) {
    const Port& port = *choice.port;
    const Pick& pick = *std::ranges::find(picks, &port, &Pick::port);
    if (!pick.skipped.empty()) {
      misses.push_back(fmt::format("even so, {} is skipped: {}", port.Name(), pick.skipped));
    } else if (port.Has(Cap::kTechIb) ? pick.pkey != choice.pkey : pick.gid != choice.gid) {
      misses.push_back(
          fmt::format("even so, {} gets {}; run one process for each port, with --port",
                      port.Name(), SlotText(port, pick.gid, pick.pkey)));
    }
  }
  return misses;
}

// Without an index, NCCL can still be told what kind of GID to look for on each port.
void SteerNccl(Advice& advice, const Host& host) {
  const GidEntry& first = *advice.chosen.front().gid;
  const IpAddress address = IpAddress::FromGid(first.gid);
  if (address.family == Family::kInet6) advice.set["NCCL_IB_ADDR_FAMILY"] = "AF_INET6";
  if (first.type == GidType::kRoceV1) advice.set["NCCL_IB_ROCE_VERSION_NUM"] = "1";
  if (Misses(advice, host, NcclPicks).empty()) return;
  Prefix range{address, address.bits()};
  for (const Choice& choice : advice.chosen) {
    const IpAddress other = IpAddress::FromGid(choice.gid->gid);
    if (other.family != address.family) return;
    range.length = std::min(range.length, CommonBits(address, other));
  }
  advice.set["NCCL_IB_ADDR_RANGE"] = range.Subnet().ToString();
}

// Whether some port has no route to the subnet of another.
bool HasSeparateRails(const Advice& advice, const Host& host) {
  const Choice& first = advice.chosen.front();
  const Link* link = FindLink(host.links, first.netdev.value_or(""));
  if (link == nullptr) return false;
  for (const Choice& other : advice.chosen) {
    for (const LinkAddress& own : AddressesOf(host, *other.port)) {
      if (&other == &first || own.prefix.address.ToGid() != other.gid->gid) continue;
      // The subnet's own number stands for a peer: our address would be routed locally.
      const IpAddress peer = own.prefix.Subnet().address;
      const IpAddress source = IpAddress::FromGid(first.gid->gid);
      if (peer == own.prefix.address) continue;
      if (cli::ReachOf(host, *link, source, peer) == cli::Reach::kNone) return true;
    }
  }
  return false;
}

void SetNccl(Advice& advice, const Host& host) {
  advice.set["NCCL_IB_HCA"] = "=" + PortList(advice.chosen);
  if (advice.chosen.front().port->Has(Cap::kTechIb)) {
    const std::optional<int> index = Shared(advice, "pkey index", [](const Choice& choice) {
      return choice.pkey != nullptr ? choice.pkey->index : 0;
    });
    if (index > 0) advice.set["NCCL_IB_PKEY"] = std::to_string(*index);
    advice.unset = {"NCCL_IB_PKEY"};
    return;
  }
  advice.unset = {"NCCL_IB_GID_INDEX"};
  if (const std::optional<int> index = SharedGidIndex(advice)) {
    advice.set["NCCL_IB_GID_INDEX"] = std::to_string(*index);
  } else {
    advice.unset.insert(advice.unset.end(),
                        {"NCCL_IB_ADDR_FAMILY", "NCCL_IB_ADDR_RANGE", "NCCL_IB_ROCE_VERSION_NUM"});
    SteerNccl(advice, host);
  }
  if (HasSeparateRails(advice, host)) {
    advice.set["NCCL_CROSS_NIC"] = "0";
    advice.warnings.emplace_back(
        "there is no route between the ports' subnets, so NCCL_CROSS_NIC=0 keeps each to its rail");
  }
}

// One warning for each chosen port.
std::vector<std::string> OlderUcxMisses(const Advice& advice, const Host& host) {
  std::vector<std::string> misses;
  for (const Pick& pick : UcxPicks(host.table)) {
    const GidEntry* gid = OlderUcxGid(pick);
    if (gid == nullptr || std::ranges::count(advice.chosen, pick.port, &Choice::port) == 0)
      continue;
    misses.push_back(
        fmt::format("unaided, UCX 1.20 and older would use {} with {}, which is link-local",
                    pick.port->Name(), SlotText(*pick.port, gid, pick.pkey)));
  }
  return misses;
}

void SetUcx(Advice& advice, const Host& host) {
  advice.set["UCX_NET_DEVICES"] = PortList(advice.chosen);
  advice.unset = {"UCX_IB_GID_INDEX", "UCX_IB_PKEY", "UCX_IB_ROCE_SUBNETS"};
  if (advice.chosen.front().port->Has(Cap::kTechIb)) {
    if (Misses(advice, host, UcxPicks).empty()) return;
    const std::optional<int> partition = Shared(advice, "partition", [](const Choice& choice) {
      return choice.pkey != nullptr ? int{choice.pkey->pkey.partition()} : 0;
    });
    if (partition > 0) advice.set["UCX_IB_PKEY"] = fmt::format("{:#x}", *partition);
  } else if (const std::optional<int> index = SharedGidIndex(advice)) {
    advice.set["UCX_IB_GID_INDEX"] = std::to_string(*index);
  } else if (!Misses(advice, host, UcxPicks).empty() || !OlderUcxMisses(advice, host).empty()) {
    std::vector<std::string> addresses;
    for (const Choice& choice : advice.chosen) {
      const IpAddress address = IpAddress::FromGid(choice.gid->gid);
      addresses.push_back(Prefix{address, address.bits()}.ToString());
    }
    advice.set["UCX_IB_ROCE_SUBNETS"] = Join(addresses, ",");
  }
}

// Why the library's own pick would fail. `wanted` is ours for that port, if we use it.
std::string TroubleWith(const Pick& pick, const Choice* wanted, const Host& host,
                        const std::optional<Path>& path) {
  const Port& port = *pick.port;
  if (!pick.skipped.empty()) return fmt::format("would skip {}: {}", port.Name(), pick.skipped);
  if (port.Has(Cap::kIwCm))
    return fmt::format("would take {} for RoCE, and it is iWARP", port.Name());
  const std::string use =
      fmt::format("{} with {}", port.Name(), SlotText(port, pick.gid, pick.pkey));
  if (path) {
    const std::string why = WhyUnreachable(host, *path, port, pick.gid, pick.pkey);
    return why.empty()
               ? ""
               : fmt::format("cannot reach {} by {}: {}", ToString(path->destination), use, why);
  }
  if (wanted == nullptr) return "";
  const auto routable = [](const GidEntry* gid) {
    return gid != nullptr && !IpAddress::FromGid(gid->gid).IsLinkLocal();
  };
  const auto full = [](const PkeyEntry* entry) {
    return entry != nullptr && entry->pkey.full_member();
  };
  if (port.Has(Cap::kEthAh) && routable(wanted->gid) && !routable(pick.gid)) {
    return fmt::format("would use {}, which is link-local or empty", use);
  }
  return full(wanted->pkey) && !full(pick.pkey)
             ? fmt::format("would use {}, as a limited member", use)
             : "";
}

// Checks the settings, and the lack of them, against the library's own rules.
void Predict(Advice& advice, const Host& host, const std::optional<Path>& path,
             std::string_view title, Picker picker) {
  for (std::string& miss : Misses(advice, host, picker)) advice.warnings.push_back(std::move(miss));
  for (const Pick& pick : picker(host.table, {})) {
    const auto found = std::ranges::find(advice.chosen, pick.port, &Choice::port);
    const Choice* wanted = found == advice.chosen.end() ? nullptr : &*found;
    if (wanted == nullptr && !pick.skipped.empty()) continue;
    const std::string trouble = TroubleWith(pick, wanted, host, path);
    if (!trouble.empty()) advice.warnings.push_back(fmt::format("unaided, {} {}", title, trouble));
    advice.unaided.push_back({pick, trouble});
  }
}

const Choice& KeepFirst(Advice& advice) {
  for (const Choice& other : std::span(advice.chosen).subspan(1)) {
    advice.left_out.push_back({other.port->Name(), {}, "these settings name one port; see --port"});
  }
  advice.chosen.resize(1);
  return advice.chosen.front();
}

void SetLibfabric(Advice& advice, const Host& host) {
  const Choice& choice = KeepFirst(advice);
  const Port& port = *choice.port;
  const std::string netdev = choice.netdev ? *choice.netdev : port.netdevs.front();
  advice.set = {{"FI_VERBS_DEVICE_NAME", port.device.name}, {"FI_VERBS_IFACE", netdev}};
  advice.unset = {"FI_VERBS_GID_IDX"};
  if (port.Has(Cap::kEthAh)) advice.set["FI_VERBS_GID_IDX"] = std::to_string(choice.gid->index);
  if (host.ip && AddressesOf(host, port).empty()) {
    advice.warnings.push_back(netdev + " has no address, which libfabric needs to connect");
  }
  for (const Port& other : host.table.ports) {
    for (const std::string& name : other.netdevs) {
      if (name == netdev || !name.starts_with(netdev)) continue;
      if (!other.device.name.starts_with(port.device.name)) continue;
      advice.warnings.push_back(
          fmt::format("libfabric takes {} as a prefix, so it may also use {}", netdev, name));
    }
  }
}

void SetPerftest(Advice& advice) {
  const Choice& choice = KeepFirst(advice);
  const Port& port = *choice.port;
  std::string options = fmt::format("-d {} -i {}", port.device.name, port.number);
  if (port.Has(Cap::kIwCm)) {
    options += " -R";
  } else if (port.Has(Cap::kGrhRequired)) {
    options += fmt::format(" -x {}", choice.gid->index);
  }
  if (choice.pkey != nullptr && choice.pkey->index != 0) {
    options += fmt::format(" --pkey_index={}", choice.pkey->index);
  }
  advice.set["PERFTEST_ARGS"] = options;
}

Demand DemandOf(Library library) {
  if (library == Library::kLibfabric) return LibfabricDemand;
  return library == Library::kPerftest ? PerftestDemand : HandWiredDemand;
}

}  // namespace

Result<Advice> Advise(Library library, const Host& host, const std::vector<const Port*>& candidates,
                      const std::optional<Path>& path) {
  Advice advice{PORTCAP_TRY(Choose(host, candidates, path, DemandOf(library)))};
  switch (library) {
    case Library::kNccl:
      SetNccl(advice, host);
      Predict(advice, host, path, "NCCL", NcclPicks);
      break;
    case Library::kUcx:
      SetUcx(advice, host);
      Predict(advice, host, path, "UCX", UcxPicks);
      std::ranges::move(OlderUcxMisses(advice, host), std::back_inserter(advice.warnings));
      break;
    case Library::kLibfabric:
      SetLibfabric(advice, host);
      break;
    case Library::kPerftest:
      SetPerftest(advice);
      break;
  }
  const Port& first = *advice.chosen.front().port;
  for (const Choice& choice : advice.chosen) {
    if (!choice.port->rate_gbps || choice.port->rate_gbps >= first.rate_gbps) continue;
    advice.warnings.push_back(
        fmt::format("{} is slower than {}, and may hold the job back; see --port",
                    choice.port->Name(), first.Name()));
  }
  std::erase_if(advice.unset, [&](const std::string& name) { return advice.set.contains(name); });
  return advice;
}

std::string RenderShell(const Advice& advice) {
  // The semicolons are for an unquoted `eval $(...)`, which joins the lines.
  std::vector<std::string> lines;
  lines.reserve(advice.set.size() + 1);
  for (const auto& [name, value] : advice.set) {
    lines.push_back(fmt::format("export {}={}", name, ShellQuote(value)));
  }
  if (!advice.unset.empty()) lines.push_back("unset " + Join(advice.unset, " "));
  return Join(lines, ";\n") + "\n";
}

}  // namespace portcap::env
