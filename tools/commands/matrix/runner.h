#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "portcap/tools/commands/matrix/result.h"
#include "portcap/tools/commands/matrix/testbed.h"

namespace portcap::matrix {

struct RunOptions {
  std::uint32_t jobs = 1;
  Duration timeout = std::chrono::seconds(60);     // For each cell.
  std::optional<std::filesystem::path> artifacts;  // Gets a directory for each cell.

  // For cells of this one's kernel and topology. Called from several threads.
  std::function<Result<std::unique_ptr<Testbed>>(const Cell&)> open_testbed;

  // Called for one cell at a time, as each ends.
  std::function<void(const CellResult&)> on_result;
};

// The results, in the order of `cells`. Losing a guest fails one cell; an error means that no
// testbed could be opened, or that a signal interrupted us. Once OutOfTime, the cells that are left
// fail.
Result<std::vector<CellResult>> RunCells(const std::vector<Cell>& cells, const RunOptions& options);

}  // namespace portcap::matrix
