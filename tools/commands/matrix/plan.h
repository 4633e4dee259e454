#pragma once

#include <optional>
#include <string>
#include <vector>

#include "portcap/addr/host.h"
#include "portcap/tools/commands/matrix/catalog.h"
#include "portcap/tools/commands/matrix/result.h"

namespace portcap::matrix {

inline constexpr std::string_view kCustomKernel = "custom";

struct Shard {
  std::uint32_t number = 1;  // From 1.
  std::uint32_t count = 1;

  static std::optional<Shard> Parse(std::string_view text);  // "2/4"
};

// An empty list means the default for that axis.
struct Selection {
  std::vector<std::string> kernels;
  std::vector<std::string> devices;
  std::vector<std::string> topologies;
  std::vector<std::string> families;
  std::vector<std::string> scenarios;
  bool custom_kernel = false;
  std::optional<Scenario> users_own;  // In place of the built-in ones.
  Shard shard;
};

struct Cell {
  Coordinates at;
  Target target;
  Scenario scenario;
  std::string netdev;
  std::string server_address;
  std::string client_address;
  std::optional<std::string> skip;  // Why it cannot run.
};

// Shell commands. Without a server, the client runs alone on one host.
Scenario UsersScenario(const std::optional<std::string>& server, std::string client);

// The cells that apply, in an order that lets neighbours share a guest and its network. Those on
// the software fabric come first, and only if asked for.
Result<std::vector<Cell>> PlanCells(const Selection& selection);

// On the host's own ports, with only the scenarios that change nothing.
Result<std::vector<Cell>> PlanHere(const Selection& selection, const Host& host);

// The address that rig.sh gives one side of a guest cell.
std::string GuestAddress(std::string_view family, bool client_of_two);

}  // namespace portcap::matrix
