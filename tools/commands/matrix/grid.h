#pragma once

#include <string>
#include <vector>

#include "portcap/tools/commands/matrix/result.h"

namespace portcap::matrix {

// One kernel's cells: a row for each scenario, and a column for each device and topology.
struct Grid {
  struct Column {
    std::string device;
    std::string topology;

    bool operator==(const Column&) const = default;
  };
  using Square = std::vector<const CellResult*>;  // One for each family; none if it does not apply.
  struct Row {
    std::string scenario;
    std::vector<Square> squares;
  };

  std::string title;
  std::vector<Column> columns;
  std::vector<Row> rows;
};

// They point into `report`.
std::vector<Grid> MakeGrids(const Report& report);

}  // namespace portcap::matrix
