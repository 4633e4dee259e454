#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "portcap/base/json.h"
#include "portcap/base/result.h"

// Results go to stdout, and all else to stderr.
namespace portcap::cli {

enum class Exit { kDone = 0, kNo = 1, kBadInput = 2 };

enum class Colour { kNone = 0, kBold = 1, kRed = 31, kGreen = 32, kYellow = 33 };

// `text` as it may be shown on stdout: made printable, and coloured if stdout is a terminal and
// NO_COLOR is not set.
std::string Paint(std::string_view text, Colour colour);

// `text` must already be printable.
Result<void> Print(std::string_view text);

// One document, which opens with its schema.
Result<void> PrintJson(const std::function<void(Json&)>& describe,
                       JsonLayout layout = JsonLayout::kIndented);

// One line on stderr, made printable.
void Note(std::string_view line);

// The cause and the remedy, on stderr.
void NoteError(const Error& error);

// Reports an error that ends the command. `more` adds keys to its JSON.
Exit Fail(const Error& error, bool json, const std::function<void(Json&)>& more = {});

}  // namespace portcap::cli
