// libfabric's verbs provider and perftest, whose settings name one port.

#include <fmt/core.h>

#include <algorithm>

#include "portcap/addr/link_addresses.h"
#include "portcap/capabilities/without_cm.h"
#include "portcap/tools/commands/env/settings.h"

namespace portcap::env {
namespace {

const Choice& KeepFirst(Advice& advice) {
  for (const Choice& other : std::span(advice.chosen).subspan(1)) {
    advice.left_out.push_back({other.port->Name(), {}, "these settings name one port; see --port"});
  }
  advice.chosen.resize(1);
  return advice.chosen.front();
}

// libfabric's datagram endpoints take the device's name as a prefix, and always use port 1. Empty
// if they would use this port, and no other.
std::string DatagramTrouble(const Host& host, const Port& port) {
  if (port.number != 1) return fmt::format("use {}/1 instead", port.device.name);
  for (const Port& other : host.table.ports) {
    const std::string& name = other.device.name;
    if (name != port.device.name && name.starts_with(port.device.name))
      return "may also use " + name;
  }
  return "";
}

}  // namespace

void SetEfa(const Draft& draft) {
  std::vector<std::string> devices;
  devices.reserve(draft.advice.chosen.size());
  for (const Choice& choice : draft.advice.chosen) devices.push_back(choice.port->device.name);
  draft.advice.set = {{"FI_PROVIDER", "efa"}, {"FI_EFA_IFACE", Join(devices, ",")}};
}

void SetLibfabric(const Draft& draft) {
  if (OffersSrd(draft.first_port())) return SetEfa(draft);
  Advice& advice = draft.advice;
  const auto has_address = [&](const Port& port) {
    return !draft.host.ip || !AddressesOf(draft.host, port).empty();
  };
  if (!draft.job.path) {
    std::ranges::sort(advice.chosen, {}, [&](const Choice& choice) {
      const Port& port = *choice.port;
      return std::tuple(!has_address(port), -port.rate_gbps.value_or(0),
                        !DatagramTrouble(draft.host, port).empty(), &port);
    });
  }
  const Choice& choice = KeepFirst(advice);
  const Port& port = *choice.port;
  const std::string netdev = choice.netdev ? *choice.netdev : port.netdevs.front();
  advice.set = {{"FI_VERBS_DEVICE_NAME", port.device.name}, {"FI_VERBS_IFACE", netdev}};
  advice.unset = {"FI_VERBS_GID_IDX"};
  if (port.Has(Cap::kEthAh)) advice.set["FI_VERBS_GID_IDX"] = std::to_string(choice.gid->index);
  if (!has_address(port)) draft.Warn(netdev + " has no address, which libfabric needs to connect");
  if (const std::string trouble = DatagramTrouble(draft.host, port); !trouble.empty()) {
    draft.Warn(
        fmt::format("libfabric's datagram endpoints {}; use msg endpoints, or ofi_rxm", trouble));
  }
}

void SetPerftest(const Draft& draft) {
  Advice& advice = draft.advice;
  const Choice& choice = KeepFirst(advice);
  const Port& port = *choice.port;
  std::string options = fmt::format("-d {} -i {}", port.device.name, port.number);
  if (port.Has(Cap::kIwCm)) {
    options += " -R";
  } else if (OffersSrd(port)) {
    options += " -c SRD -x 0";
  } else if (port.Has(Cap::kGrhRequired)) {
    options += fmt::format(" -x {}", choice.gid->index);
  }
  if (const std::optional<int> traffic_class = SharedTrafficClass(draft)) {
    options += fmt::format(" --tclass={}", *traffic_class);
  }
  if (choice.pkey != nullptr && choice.pkey->index != 0) {
    options += fmt::format(" --pkey_index={}", choice.pkey->index);
  }
  advice.set["PERFTEST_ARGS"] = options;
}

}  // namespace portcap::env
