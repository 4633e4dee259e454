#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "portcap/tools/common/console.h"

namespace portcap::cli {

inline constexpr std::size_t kScreenWidth = 100;

// Text in aligned columns. Cells are made printable.
class Table {
 public:
  struct Cell {
    // NOLINTBEGIN(google-explicit-constructor): a row is written as a list of strings.
    Cell(std::string content, Colour tint = Colour::kNone)
        : text(std::move(content)), colour(tint) {}
    Cell(const char* content) : text(content) {}
    Cell(std::string_view content) : text(content) {}
    // NOLINTEND(google-explicit-constructor)

    std::string text;
    Colour colour = Colour::kNone;
  };

  void AddHeading(const std::vector<std::string>& titles);
  void AddRow(std::vector<Cell> row) { rows_.push_back(std::move(row)); }
  void RemoveColumn(std::size_t column);

  std::size_t Width() const;
  std::string Render(std::string_view indent = "") const;

 private:
  std::vector<std::size_t> ColumnWidths() const;

  std::vector<std::vector<Cell>> rows_;
};

}  // namespace portcap::cli
