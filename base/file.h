#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "portcap/base/result.h"

namespace portcap {

inline constexpr std::size_t kMaxFileSize = std::size_t{256} << 20;

// The whole file, or an error if it holds more than `limit` bytes.
Result<std::string> ReadFile(const std::filesystem::path& path, std::size_t limit = kMaxFileSize);

// The same, for what is left to read from a descriptor. `name` is for the error.
Result<std::string> ReadAll(int fd, std::string_view name, std::size_t limit = kMaxFileSize);

// Leaves either the old contents or the new, never a part. Follows symbolic links, keeps an
// existing file's mode, refuses a read-only one, and writes straight through to a device or pipe.
Result<void> ReplaceFile(const std::filesystem::path& path, std::string_view contents);

// The names in a directory, in natural order.
Result<std::vector<std::string>> ListDirectory(const std::filesystem::path& path);

// A new private directory, removed with all it holds when this goes.
class TemporaryDirectory {
 public:
  // Inside $TMPDIR, or /tmp.
  static Result<TemporaryDirectory> Create();
  static Result<TemporaryDirectory> CreateIn(const std::filesystem::path& parent);

  TemporaryDirectory(TemporaryDirectory&& other) noexcept : path_(std::exchange(other.path_, {})) {}
  TemporaryDirectory& operator=(TemporaryDirectory&&) = delete;
  ~TemporaryDirectory();

  const std::filesystem::path& path() const { return path_; }

 private:
  explicit TemporaryDirectory(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

// Makes the directory and any parents that it lacks.
Result<void> MakeDirectories(const std::filesystem::path& path);

}  // namespace portcap
