#include "portcap/tools/common/table.h"

#include <algorithm>

#include "portcap/base/printable.h"

namespace portcap::cli {
namespace {

constexpr std::size_t kGap = 2;

// In characters, not bytes.
std::size_t WidthOf(const Table::Cell& cell) {
  return static_cast<std::size_t>(
      std::ranges::count_if(Printable(cell.text), [](char c) { return (c & 0xc0) != 0x80; }));
}

}  // namespace

void Table::AddHeading(const std::vector<std::string>& titles) {
  std::vector<Cell>& row = rows_.emplace_back();
  for (const std::string& title : titles) row.emplace_back(title, Colour::kBold);
}

void Table::RemoveColumn(std::size_t column) {
  for (std::vector<Cell>& row : rows_) {
    if (column < row.size()) row.erase(row.begin() + static_cast<std::ptrdiff_t>(column));
  }
}

std::vector<std::size_t> Table::ColumnWidths() const {
  std::vector<std::size_t> widths;
  for (const std::vector<Cell>& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], WidthOf(row[i]));
  }
  return widths;
}

std::size_t Table::Width() const {
  std::size_t total = 0;
  for (const std::size_t width : ColumnWidths()) total += width + kGap;
  return total == 0 ? 0 : total - kGap;
}

std::string Table::Render(std::string_view indent) const {
  const std::vector<std::size_t> widths = ColumnWidths();
  std::string text;
  for (const std::vector<Cell>& row : rows_) {
    std::string line(indent);
    for (std::size_t i = 0; i < row.size(); ++i) {
      line += Paint(row[i].text, row[i].colour);
      line.append(widths[i] - WidthOf(row[i]) + kGap, ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += line + "\n";
  }
  return text;
}

}  // namespace portcap::cli
