#include "portcap/tools/commands/env/settings.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/capabilities/without_cm.h"

namespace portcap::env {

std::string PortList(std::vector<Choice> chosen) {
  std::ranges::sort(chosen, {}, &Choice::port);  // The table's order.
  std::vector<std::string> names;
  names.reserve(chosen.size());
  for (const Choice& choice : chosen) {
    names.push_back(fmt::format("{}:{}", choice.port->device.name, choice.port->number));
  }
  return Join(names, ",");
}

std::optional<int> Shared(const Draft& draft, std::string_view what,
                          const std::function<int(const Choice&)>& of) {
  const std::vector<Choice>& chosen = draft.advice.chosen;
  const int first = of(chosen.front());
  if (std::ranges::all_of(chosen, [&](const Choice& choice) { return of(choice) == first; }))
    return first;
  draft.Warn(fmt::format("no single {} is right for all ports, so none is set", what));
  return std::nullopt;
}

std::optional<int> SharedGidIndex(const Draft& draft, bool library_can_choose) {
  const auto index_of = [](const Choice& choice) { return choice.gid->index; };
  if (!library_can_choose) {
    const std::vector<Choice>& chosen = draft.advice.chosen;
    const int usual = index_of(std::ranges::max(chosen, {}, [&](const Choice& choice) {
      return std::ranges::count(chosen, index_of(choice), index_of);
    }));
    Narrow(draft.advice, [&](const Choice& choice) {
      return index_of(choice) == usual
                 ? ""
                 : fmt::format("it needs GID {}, and version {} takes one index for all ports",
                               index_of(choice), draft.version().ToString());
    });
  }
  return Shared(draft, "GID index", index_of);
}

std::optional<int> SharedTrafficClass(const Draft& draft) {
  const std::optional<int> shared = Shared(draft, "traffic class", [&](const Choice& choice) {
    return IntendedClass(draft.facts.hardware.QosOf(*choice.port)).value_or(0);
  });
  return shared > 0 ? shared : std::nullopt;
}

std::vector<std::string> Misses(const Draft& draft, Picker picker, Version version) {
  std::vector<std::string> misses;
  const std::vector<Pick> picks = picker(draft.host.table, draft.advice.set, version);
  for (const Choice& choice : draft.advice.chosen) {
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

std::string TroubleWith(const Draft& draft, const Pick& pick) {
  const std::optional<Path>& path = draft.job.path;
  const Port& port = *pick.port;
  if (!pick.skipped.empty()) return fmt::format("would skip {}: {}", port.Name(), pick.skipped);
  if (port.Has(Cap::kIwCm))
    return fmt::format("would take {} for RoCE, and it is iWARP", port.Name());
  if (OffersOnlyRawPackets(port))
    return fmt::format("would take {} for RoCE, and it has none", port.Name());
  const std::string use =
      fmt::format("{} with {}", port.Name(), SlotText(port, pick.gid, pick.pkey));
  if (path) {
    const std::string why = WhyUnreachable(draft.host, *path, port, pick.gid, pick.pkey);
    return why.empty()
               ? ""
               : fmt::format("cannot reach {} by {}: {}", ToString(path->destination), use, why);
  }
  const auto wanted = std::ranges::find(draft.advice.chosen, &port, &Choice::port);
  if (wanted == draft.advice.chosen.end()) return "";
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

void Predict(const Draft& draft, std::string_view title, Picker picker) {
  for (std::string& miss : Misses(draft, picker, draft.version())) draft.Warn(std::move(miss));
  for (const Pick& pick : picker(draft.host.table, {}, draft.version())) {
    const bool wanted = std::ranges::count(draft.advice.chosen, pick.port, &Choice::port) > 0;
    if (!wanted && !pick.skipped.empty()) continue;
    const std::string trouble = TroubleWith(draft, pick);
    if (!trouble.empty()) draft.Warn(fmt::format("unaided, {} {}", title, trouble));
    draft.advice.unaided.push_back({pick, trouble});
  }
}

}  // namespace portcap::env
