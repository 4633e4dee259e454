#include "portcap/tools/commands/matrix/grid.h"

#include <algorithm>
#include <functional>

namespace portcap::matrix {
namespace {

// The position of the item whose `key` is `wanted`. It is added if there is none.
template <typename T, typename Key, typename Wanted>
std::size_t Place(std::vector<T>& items, Key key, const Wanted& wanted) {
  const auto position =
      static_cast<std::size_t>(std::ranges::find(items, wanted, key) - items.begin());
  if (position == items.size()) std::invoke(key, items.emplace_back()) = wanted;
  return position;
}

}  // namespace

std::vector<Grid> MakeGrids(const Report& report) {
  std::vector<Grid> grids;
  for (const CellResult& cell : report.cells) {
    const auto release = report.kernels.find(cell.at.kernel);
    const std::string title =
        cell.at.kernel + (release == report.kernels.end() ? "" : ": Linux " + release->second);
    Grid& grid = grids[Place(grids, &Grid::title, title)];
    const std::size_t column =
        Place(grid.columns, std::identity(), Grid::Column{cell.at.device, cell.at.topology});
    Grid::Row& row = grid.rows[Place(grid.rows, &Grid::Row::scenario, cell.at.scenario)];
    row.squares.resize(grid.columns.size());
    row.squares[column].push_back(&cell);
  }
  for (Grid& grid : grids) {
    for (Grid::Row& row : grid.rows) row.squares.resize(grid.columns.size());
  }
  return grids;
}

}  // namespace portcap::matrix
