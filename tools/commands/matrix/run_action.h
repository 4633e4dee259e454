#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "portcap/tools/commands/matrix/command.h"

namespace portcap::cli {

using Kernels = std::map<std::string, lab::Kernel>;

// Finds a bad file name before the run, not after it. Returns the baseline, if there is one.
Result<std::optional<matrix::Report>> CheckFiles(const MatrixCommand& command);

bool AllWouldBeSkipped(const std::vector<matrix::Cell>& cells, const Kernels& kernels);

// Runs the cells, showing progress, and writes each report that was asked for.
Result<Exit> RunMatrix(const MatrixCommand& command, std::vector<matrix::Cell> cells,
                       const Kernels& kernels, const std::optional<matrix::Report>& baseline,
                       bool json);

}  // namespace portcap::cli
