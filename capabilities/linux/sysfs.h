#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "portcap/base/result.h"

namespace portcap {

// A directory of sysfs, live or captured. Errors name files relative to the root.
class SysfsDirectory {
 public:
  // A read here or below that fails for want of descriptors also leaves its error in `shortage`.
  SysfsDirectory(const std::filesystem::path& root, std::string_view relative,
                 std::optional<Error>* shortage = nullptr);

  SysfsDirectory operator/(std::string_view name) const;

  Result<std::vector<std::string>> List() const;

  // The entries that are named by a number, in order.
  Result<std::vector<int>> ListNumbers() const;

  // Without the white space around it.
  Result<std::string> Text(std::string_view file) const;

  Result<int> Number(std::string_view file) const;

  // `parse` takes the text and returns an optional.
  template <typename Parse,
            typename T = typename std::invoke_result_t<Parse, std::string_view>::value_type>
  Result<T> Read(std::string_view file, Parse parse) const {
    const Result<std::string> text = Text(file);
    if (!text) return text.error();
    if (std::optional<T> value = parse(*text)) return *std::move(value);
    return Unexpected(file, *text);
  }

 private:
  Error Unreadable(std::string_view path, int os_error) const;
  Error Unexpected(std::string_view file, std::string_view text) const;

  std::string path_;  // Not a filesystem::path, which takes longer to build than a file to read.
  std::size_t root_length_;
  std::optional<Error>* shortage_;
};

// The value of KEY=value in the text of a uevent file.
std::optional<std::string> UeventValue(std::string_view uevent, std::string_view key);

}  // namespace portcap
