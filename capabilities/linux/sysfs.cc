#include "portcap/capabilities/linux/sysfs.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "portcap/base/descriptors.h"
#include "portcap/base/fd.h"
#include "portcap/base/file.h"
#include "portcap/base/printable.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

constexpr std::size_t kMaxAttributeSize = 65536;  // One page, on any architecture.

}  // namespace

SysfsDirectory::SysfsDirectory(const std::filesystem::path& root, std::string_view relative,
                               std::optional<Error>* shortage)
    : path_(root / ""), root_length_(path_.size()), shortage_(shortage) {
  path_ += relative;
}

SysfsDirectory SysfsDirectory::operator/(std::string_view name) const {
  SysfsDirectory below = *this;
  below.path_.append("/").append(name);
  return below;
}

Result<std::vector<std::string>> SysfsDirectory::List() const {
  Result<std::vector<std::string>> names = ListDirectory(path_);
  if (!names) return Unreadable(path_, names.error().os_error);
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

// sysfs gives all of an attribute at once, so there is no second read to find its end.
Result<std::string> SysfsDirectory::Text(std::string_view file) const {
  const std::string path = (*this / file).path_;
  const Fd fd(
      static_cast<int>(TEMP_FAILURE_RETRY(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOCTTY))));
  if (!fd) return Unreadable(path, errno);
  std::string text;
  std::array<char, 4096> chunk;
  while (text.size() <= kMaxAttributeSize) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd.get(), chunk.data(), chunk.size()));
    if (count < 0) return Unreadable(path, errno);
    text.append(chunk.data(), static_cast<std::size_t>(count));
    if (std::cmp_less(count, chunk.size()) && text.size() <= kMaxAttributeSize) {
      return std::string(Trim(text));
    }
  }
  return Error{.code = ErrorCode::kInvalidFile,
               .cause = path.substr(root_length_) + " is too large",
               .remedy = "check that it is the right file"};
}

Result<int> SysfsDirectory::Number(std::string_view file) const {
  return Read(file, ParseNumber<int>);
}

Error SysfsDirectory::Unreadable(std::string_view path, int os_error) const {
  Error error = SystemError(fmt::format("read {}", path), os_error);
  if (shortage_ != nullptr && IsOutOfDescriptors(error)) *shortage_ = error;
  error.cause = path.substr(root_length_);
  error.cause += os_error == ENOENT ? " is missing" : " cannot be read: " + ErrnoText(os_error);
  return error;
}

Error SysfsDirectory::Unexpected(std::string_view file, std::string_view text) const {
  return {.code = ErrorCode::kInvalidFile,
          .cause = fmt::format("{}/{} holds the unexpected \"{}\"", path_.substr(root_length_),
                               file, Printable(text.substr(0, 40))),
          .remedy = "check that the tree was captured whole"};
}

std::optional<std::string> UeventValue(std::string_view uevent, std::string_view key) {
  for (const std::string_view line : Split(uevent, '\n')) {
    if (line.starts_with(key) && line.substr(key.size()).starts_with('=')) {
      return std::string(Trim(line.substr(key.size() + 1)));
    }
  }
  return std::nullopt;
}

}  // namespace portcap
