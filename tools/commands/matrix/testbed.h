#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "portcap/tools/commands/matrix/plan.h"
#include "portcap/tools/lab/guest.h"

namespace portcap::matrix {

// Where one role runs, with the variables that describe its cell.
struct Node {
  lab::Machine* machine = nullptr;
  Variables variables;
};

// On one host, both are on the same machine.
struct Nodes {
  Node server;
  Node client;
};

// What the devices of a cell carried. Later values say more.
enum class Traffic {
  kUnknown,
  kNone,
  kWithinOneSide,
  kBetweenSides,  // Or on one kernel, which cannot tell the sides apart.
};

// The machines on which cells run, one after another. Use it from one thread.
class Testbed {
 public:
  virtual ~Testbed() = default;

  // Makes the cell's network, or keeps the last cell's if that will do.
  virtual Result<Nodes> Enter(const Cell& cell) = 0;

  // Since this was last asked, or perhaps since Enter. By default, each node's kernel is asked.
  virtual Result<Traffic> TakeTraffic(const Cell& cell, const Nodes& nodes);

  // Moves what the cell left in PORTCAP_ARTIFACTS into an existing directory.
  virtual Result<void> CollectArtifacts(const std::filesystem::path& into) = 0;

  // What guests have printed on their consoles.
  virtual std::string Console() const = 0;
};

std::unique_ptr<Testbed> HostTestbed();
std::unique_ptr<Testbed> SimTestbed();

// Boots one guest, or two on a wire. `terminal` goes to the client's.
Result<std::unique_ptr<Testbed>> GuestTestbed(const lab::Kernel& kernel, std::string_view topology,
                                              const lab::GuestOptions& options, Fd terminal = Fd());

// For testbeds: nodes with the variables that describe the cell, and no machines yet.
Result<Nodes> NodesFor(const Cell& cell, const std::filesystem::path& artifacts);

}  // namespace portcap::matrix
