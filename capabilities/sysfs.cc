#include "portcap/capabilities/sysfs.h"

#include <fmt/core.h>

#include <cerrno>

#include "portcap/base/file.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

constexpr std::size_t kLargestAttribute = 65536;  // One page, on any architecture.

Error Unreadable(const std::filesystem::path& relative, Error error) {
  const std::string why = error.os_error == ENOENT ? "is missing"
                          : error.os_error == 0    ? "is too large"
                                                   : "cannot be read: " + ErrnoText(error.os_error);
  error.cause = fmt::format("{} {}", relative.native(), why);
  return error;
}

}  // namespace

Result<std::vector<std::string>> SysfsDirectory::List() const {
  Result<std::vector<std::string>> names = ListDirectory(root_ / relative_);
  if (!names) return Unreadable(relative_, names.error());
  return names;
}

Result<std::vector<int>> SysfsDirectory::ListNumbers() const {
  std::vector<int> numbers;
  for (const std::string& name : PORTCAP_TRY(List())) {
    const std::optional<int> number = ParseDigits<int>(name, 10);
    if (number >= 0 && std::to_string(*number) == name) numbers.push_back(*number);
  }
  return numbers;
}

Result<std::string> SysfsDirectory::Text(std::string_view file) const {
  const Result<std::string> text = ReadFile(root_ / relative_ / file, kLargestAttribute);
  if (!text) return Unreadable(relative_ / file, text.error());
  return std::string(Trim(*text));
}

Result<int> SysfsDirectory::Number(std::string_view file) const {
  return Read(file, ParseNumber<int>);
}

std::optional<std::string> SysfsDirectory::UeventValue(std::string_view key) const {
  const std::string text = Text("uevent").value_or("");
  for (const std::string_view line : Split(text, '\n')) {
    if (line.starts_with(key) && line.substr(key.size()).starts_with('=')) {
      return std::string(Trim(line.substr(key.size() + 1)));
    }
  }
  return std::nullopt;
}

Error SysfsDirectory::Unexpected(std::string_view file, std::string_view text) const {
  return {.code = ErrorCode::kInvalidFile,
          .cause = fmt::format("{} holds the unexpected \"{}\"", (relative_ / file).native(),
                               Printable(text.substr(0, 40))),
          .remedy = "check that the tree was captured whole"};
}

}  // namespace portcap
