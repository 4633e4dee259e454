#pragma once

#include <string>

#include "portcap/tools/commands/matrix/result.h"

// A report for people and for CI. In each, what programs printed stays text.
namespace portcap::matrix {

// The grids, what went wrong, and the totals.
std::string RenderForTerminal(const Report& report);

std::string RenderJunit(const Report& report);

// One page that needs nothing else, and runs no script.
std::string RenderHtml(const Report& report);

// A Markdown table of what the cells observed, with a column for each kind of port.
std::string RenderDifferences(const Report& report);

}  // namespace portcap::matrix
