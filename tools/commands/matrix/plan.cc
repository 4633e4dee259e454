#include "portcap/tools/commands/matrix/plan.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/addr/resolve.h"
#include "portcap/base/text.h"
#include "portcap/fabric/file/file.h"
#include "portcap/tools/lab/kernel.h"

namespace portcap::matrix {
namespace {

using Names = std::vector<std::string>;

// "mixed" selects "mixed-ib1", "pkey" selects "pkey-full", and "mlx5_0" selects "mlx5_0/1".
bool Selects(std::string_view wanted, std::string_view name) {
  if (!name.starts_with(wanted)) return false;
  const std::string_view rest = name.substr(wanted.size());
  const bool port_number = wanted.starts_with("mixed-") && (rest == "1" || rest == "2");
  return rest.empty() || rest.starts_with('-') || rest.starts_with('/') || port_number;
}

// Those of `all` that are wanted, in the order of `all`.
Result<Names> Choose(std::string_view axis, const Names& wanted, Names all, Names usual) {
  if (wanted.empty()) return usual;
  for (const std::string& name : wanted) {
    if (std::ranges::any_of(all, [&](const std::string& known) { return Selects(name, known); }))
      continue;
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = fmt::format("there is no {} \"{}\"", axis, name),
                 .remedy = all.empty() ? "leave it out" : "choose from " + Join(all, ", ")};
  }
  std::erase_if(all, [&](const std::string& known) {
    return std::ranges::none_of(wanted,
                                [&](const std::string& name) { return Selects(name, known); });
  });
  return all;
}

Result<Names> Choose(std::string_view axis, const Names& wanted, const Names& all) {
  return Choose(axis, wanted, all, all);
}

// The same, for things that have a name.
template <typename T>
Result<std::vector<T>> ChooseNamed(std::string_view axis, const Names& wanted, std::vector<T> all) {
  Names names(all.size());
  std::ranges::transform(all, names.begin(), &T::name);
  const Names chosen = PORTCAP_TRY(Choose(axis, wanted, names));
  std::erase_if(all, [&](const T& item) { return std::ranges::count(chosen, item.name) == 0; });
  return all;
}

struct Axes {
  Names kernels;
  Names topologies;
  std::vector<Target> targets;
  std::vector<Scenario> scenarios;
  Names families;
};

Result<Axes> ChooseCommonAxes(const Selection& selection) {
  Axes axes;
  axes.families =
      PORTCAP_TRY(Choose("family", selection.families, {std::string(kIpv4), std::string(kIpv6)}));
  axes.scenarios = PORTCAP_TRY(
      ChooseNamed("scenario", selection.scenarios,
                  selection.users_own ? std::vector{*selection.users_own} : BuiltInScenarios()));
  if (selection.scenarios.empty())
    std::erase_if(axes.scenarios, [](const Scenario& each) { return each.reproduces_fault; });
  return axes;
}

void AddCells(const Axes& axes, Coordinates at, const Target& target, std::vector<Cell>& cells) {
  at.device = target.name;
  for (const Scenario& scenario : axes.scenarios) {
    if (!Applies(scenario, target, at.topology)) continue;
    at.scenario = scenario.name;
    for (const std::string& family : axes.families) {
      at.family = family;
      cells.push_back({.at = at, .target = target, .scenario = scenario});
      if (target.device.empty()) break;  // It has no addresses.
    }
  }
}

std::vector<Cell> Multiply(const Axes& axes) {
  std::vector<Cell> all;
  for (const std::string& kernel : axes.kernels) {
    for (const std::string& topology : axes.topologies) {
      for (const Target& target : axes.targets) {
        AddCells(axes, {.kernel = kernel, .topology = topology}, target, all);
      }
    }
  }
  return all;
}

std::vector<Cell> Share(const std::vector<Cell>& all, const Shard& shard) {
  std::vector<Cell> share;
  for (std::size_t i = shard.number - 1; i < all.size(); i += shard.count) share.push_back(all[i]);
  return share;
}

// The first of the host's addresses that leads to the port. A link-local one would need its scope.
std::optional<Path> PathToSelf(const Host& host, const Cell& cell) {
  const Family family = cell.at.family == kIpv4 ? Family::kInet : Family::kInet6;
  if (!host.ip) return std::nullopt;
  for (const LocalAddress& local : host.ip->addresses) {
    const IpAddress& address = local.prefix.address;
    if (address.family != family || address.IsLinkLocal() || local.secondary) continue;
    const Result<Path, NoPath> path = Resolve(host, address);
    if (path && path->port.device.name == cell.target.device &&
        path->port.number == cell.target.port)
      return *path;
  }
  return std::nullopt;
}

std::vector<Cell> PlanOnFabric(Axes axes) {
  axes.kernels = {std::string(kSimKernel)};
  std::erase_if(axes.scenarios, NeedsKernelDevice);
  std::erase(axes.topologies, kSimServer);
  std::erase(axes.topologies, kSimClient);
  const fabric::Description builtin = fabric::BuiltinFabric();
  std::vector<Cell> cells;
  for (Cell& cell : Multiply(axes)) {
    const auto server = PathToSelf(builtin.hosts.at(0).host, cell);
    const auto client =
        PathToSelf(builtin.hosts.at(cell.at.topology == kTwoGuests ? 1 : 0).host, cell);
    if (!server || !client) continue;  // The port has no address of that family.
    cell.netdev = *server->netdev;
    cell.server_address = ToString(server->source);
    cell.client_address = ToString(client->source);
    cells.push_back(std::move(cell));
  }
  return cells;
}

std::vector<Cell> PlanInGuests(const Axes& axes) {
  std::vector<Cell> cells = Multiply(axes);
  for (Cell& cell : cells) {
    if (cell.target.device.empty()) continue;
    cell.netdev = cell.scenario.stack.netdev;
    if (cell.netdev.empty())
      cell.netdev = CapsOf(cell.target.protocol).Has(Cap::kIpoib) ? "ib0" : "lab0";
    cell.server_address = GuestAddress(cell.at.family, false);
    cell.client_address = GuestAddress(cell.at.family, cell.at.topology != kOneHost);
  }
  return cells;
}

}  // namespace

std::optional<Shard> Shard::Parse(std::string_view text) {
  const std::vector<std::string_view> parts = Split(text, '/');
  if (parts.size() != 2) return std::nullopt;
  const Shard shard{ParseDigits<std::uint32_t>(parts[0], 10).value_or(0),
                    ParseDigits<std::uint32_t>(parts[1], 10).value_or(0)};
  return shard.number >= 1 && shard.number <= shard.count ? std::optional(shard) : std::nullopt;
}

Scenario UsersScenario(const std::optional<std::string>& server, std::string client) {
  return {.name = "command",
          .server = {.command = server.value_or("")},
          .client = {.command = std::move(client)},
          .needs = {.one_host = !server},
          .users_own = true};
}

std::string GuestAddress(std::string_view family, bool client_of_two) {
  return fmt::format("{}{}", family == kIpv4 ? "192.0.2." : "2001:db8::", client_of_two ? 2 : 1);
}

Result<std::vector<Cell>> PlanCells(const Selection& selection) {
  Axes axes = PORTCAP_TRY(ChooseCommonAxes(selection));
  const Names usual(lab::kDebianKernels.begin(), lab::kDebianKernels.end());
  Names kernels = usual;
  kernels.emplace_back(lab::kNewestKernel);
  if (selection.custom_kernel) kernels.emplace_back(kCustomKernel);
  axes.kernels = PORTCAP_TRY(Choose("kernel", selection.kernels, kernels,
                                    selection.custom_kernel ? Names{kernels.back()} : usual));
  // A kernel that was named by its files always runs.
  if (selection.custom_kernel && axes.kernels.back() != kCustomKernel)
    axes.kernels.push_back(kernels.back());
  const Names on_kernels{std::string(kOneHost), std::string(kTwoGuests)};
  Names topologies = on_kernels;
  topologies.insert(topologies.end(), {std::string(kSimServer), std::string(kSimClient)});
  axes.topologies = PORTCAP_TRY(Choose("topology", selection.topologies, topologies,
                                       selection.users_own ? on_kernels : topologies));
  // libibverbs cannot open the mixed card, so few programs could use it.
  const bool verbs_only = selection.users_own && selection.devices.empty();
  std::vector<Target> offered = GuestTargets();
  if (!selection.devices.empty())
    offered.insert(offered.end(), SimTargets().begin(), SimTargets().end());
  const std::vector<Target> chosen = PORTCAP_TRY(
      ChooseNamed("device", verbs_only ? Names{"rxe", "siw"} : selection.devices, offered));

  Axes on_fabric = axes;
  for (const Target& target : chosen) {
    const bool simulated = std::ranges::count(SimTargets(), target.name, &Target::name) > 0;
    (simulated ? on_fabric : axes).targets.push_back(target);
  }
  std::vector<Cell> cells = PlanOnFabric(on_fabric);
  std::ranges::move(PlanInGuests(axes), std::back_inserter(cells));
  return Share(cells, selection.shard);
}

Result<std::vector<Cell>> PlanHere(const Selection& selection, const Host& host) {
  Axes axes = PORTCAP_TRY(ChooseCommonAxes(selection));
  axes.kernels = {"here"};
  axes.topologies = PORTCAP_TRY(Choose("topology", selection.topologies, {std::string(kOneHost)}));
  std::erase_if(axes.scenarios,
                [](const Scenario& each) { return NeedsRig(each) || each.reproduces_fault; });
  for (const Port& port : host.table.ports) {
    if (!HasConnectionManager(port)) continue;
    axes.targets.push_back({port.Name(), port.Name(), port.device.name, port.number, port.protocol,
                            port.device.can_open == true, port.device.driver.value_or("")});
  }
  if (axes.targets.empty()) {
    return Error{.code = ErrorCode::kNoRdmaPort,
                 .cause = "this host has no RDMA port with a connection manager",
                 .remedy = "see `portcap ports`, or leave out --here to run in guests"};
  }
  axes.targets = PORTCAP_TRY(ChooseNamed("device", selection.devices, axes.targets));

  std::vector<Cell> cells = Share(Multiply(axes), selection.shard);
  for (Cell& cell : cells) {
    const std::optional<Path> path = PathToSelf(host, cell);
    if (!path) {
      cell.skip = fmt::format("no {} address leads to {}", cell.at.family, cell.target.name);
    } else if (path->obstacle) {
      cell.skip = path->obstacle->cause;
    } else {
      cell.netdev = *path->netdev;
      cell.server_address = cell.client_address = ToString(path->source);
    }
  }
  return cells;
}

}  // namespace portcap::matrix
