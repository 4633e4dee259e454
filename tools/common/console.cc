#include "portcap/tools/common/console.h"

#include <fmt/core.h>
#include <unistd.h>

#include "portcap/base/blocking_io.h"
#include "portcap/base/environment.h"
#include "portcap/base/printable.h"

namespace portcap::cli {
namespace {

bool WantsColour() {
  return isatty(STDOUT_FILENO) == 1 && GetEnv("NO_COLOR").empty() && GetEnv("TERM") != "dumb";
}

}  // namespace

std::string Paint(std::string_view text, Colour colour) {
  static const bool wanted = WantsColour();
  if (!wanted || colour == Colour::kNone) return Printable(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", static_cast<int>(colour), Printable(text));
}

Result<void> Print(std::string_view text) { return WriteAll(STDOUT_FILENO, text, "the output"); }

Result<void> PrintJson(const std::function<void(Json&)>& describe, JsonLayout layout) {
  return Print(WriteJson(
      [&](Json& json) {
        json.Derived("schema", 1);
        describe(json);
      },
      layout));
}

void Note(std::string_view line) {
  (void)WriteAll(STDERR_FILENO, Printable(line) + "\n", "a note");
}

void NoteError(const Error& error) {
  Note("portcap: " + error.cause);
  if (!error.remedy.empty()) Note("remedy: " + error.remedy);
}

Exit Fail(const Error& error, bool json, const std::function<void(Json&)>& more) {
  const auto describe = [&](Json& document) {
    document.Derived("error", error);
    if (more) more(document);
  };
  if (!json || !PrintJson(describe)) NoteError(error);
  const bool bad_input =
      error.code == ErrorCode::kInvalidArgument || error.code == ErrorCode::kInvalidFile;
  return bad_input ? Exit::kBadInput : Exit::kNo;
}

}  // namespace portcap::cli
