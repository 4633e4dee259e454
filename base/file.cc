#include "portcap/base/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <random>

#include "portcap/base/blocking_io.h"
#include "portcap/base/environment.h"
#include "portcap/base/fd.h"
#include "portcap/base/text.h"

namespace portcap {
namespace {

namespace fs = std::filesystem;

Error FileError(std::string_view verb, const fs::path& path, int os_error = errno) {
  return SystemError(fmt::format("{} {}", verb, path.native()), os_error);
}

// A signal can interrupt the opening of a FIFO, or of a file on a network.
Fd Open(const fs::path& path, int flags, mode_t mode = DEFFILEMODE) {
  const auto fd = TEMP_FAILURE_RETRY(open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode));
  return Fd(static_cast<int>(fd));
}

// A sysfs file can give EAGAIN without being so, and waiting on it would spin.
bool IsNonBlocking(int fd) { return (fcntl(fd, F_GETFL) & O_NONBLOCK) != 0; }

// What is left to read of a regular file. Otherwise 0.
std::size_t SizeLeft(int fd) {
  struct stat status{};
  if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode)) return 0;
  return static_cast<std::size_t>(std::max<off_t>(status.st_size - lseek(fd, 0, SEEK_CUR), 0));
}

// Unlike canonical(), this also follows a link whose target does not exist yet.
fs::path FollowLinks(fs::path path) {
  constexpr int kMaxLinks = 40;
  std::error_code not_a_link;
  for (int i = 0; i < kMaxLinks; ++i) {
    const fs::path target = fs::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

// The old group's rights must not pass to another group.
void CopyAccess(const struct stat& old, const Fd& file) {
  const bool same_group = fchown(file.get(), old.st_uid, old.st_gid) == 0 ||
                          fchown(file.get(), static_cast<uid_t>(-1), old.st_gid) == 0;
  const mode_t mode = old.st_mode & ACCESSPERMS;
  const mode_t group_as_others = (mode & ~mode_t{S_IRWXG}) | (mode & S_IRWXO) << 3;
  fchmod(file.get(), same_group ? mode : mode & group_as_others);
}

}  // namespace

Result<std::string> ReadFile(const fs::path& path, std::size_t limit) {
  const Fd file = Open(path, O_RDONLY);
  if (!file) return FileError("read", path);
  return ReadAll(file.get(), path.native(), limit);
}

Result<std::string> ReadAll(int fd, std::string_view name, std::size_t limit) {
  std::string contents;
  std::array<char, 16384> chunk;
  while (true) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd, chunk.data(), chunk.size()));
    if (count == 0) return contents;
    if (count > 0) {
      const auto size = static_cast<std::size_t>(count);
      // Only a large file is worth the calls that refuse it early, or make room for it once.
      const std::size_t left = contents.empty() && size == chunk.size() ? SizeLeft(fd) : 0;
      if (contents.size() + size + left > limit) break;
      if (left > 0) contents.reserve(size + left);
      contents.append(chunk.data(), size);
    } else if (const int os_error = errno; os_error == EAGAIN && IsNonBlocking(fd)) {
      PORTCAP_TRY(WaitReadable({fd}, Deadline(kForever)));
    } else {
      return FileError("read", name, os_error);
    }
  }
  return Error{.code = ErrorCode::kInvalidFile,
               .cause = fmt::format("{} is larger than {} bytes", name, limit),
               .remedy = "check that it is the right file"};
}

Result<void> ReplaceFile(const fs::path& path, std::string_view contents) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (!exists && errno != ENOENT) return FileError("write", path);
  if (exists && !S_ISREG(old.st_mode)) {
    const Fd stream = Open(path, O_WRONLY);
    if (!stream) return FileError("write", path);
    return WriteAll(stream.get(), contents, path.native());
  }
  // Renaming asks only the directory for permission.
  if (exists && euidaccess(path.c_str(), W_OK) != 0) return FileError("write", path);

  const fs::path target = FollowLinks(path);
  const fs::path draft = target.parent_path() / fmt::format(".portcap-{}", std::random_device{}());
  const Fd file =
      Open(draft, O_WRONLY | O_CREAT | O_EXCL, exists ? S_IRUSR | S_IWUSR : DEFFILEMODE);
  if (!file) return FileError("write", path);
  if (exists) CopyAccess(old, file);
  Result<void> written = WriteAll(file.get(), contents, path.native());
  if (written &&
      (TEMP_FAILURE_RETRY(fsync(file.get())) != 0 || rename(draft.c_str(), target.c_str()) != 0)) {
    written = FileError("write", path);
  }
  if (!written) unlink(draft.c_str());
  return written;
}

Result<std::vector<std::string>> ListDirectory(const fs::path& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  if (!directory) return FileError("list", path);
  std::vector<std::string> names;
  while (true) {
    errno = 0;
    const dirent* entry = readdir(directory.get());
    if (entry == nullptr && errno != 0) return FileError("list", path);
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::ranges::sort(names, NaturalLess);
  return names;
}

Result<TemporaryDirectory> TemporaryDirectory::Create() {
  const std::string parent = GetEnv("TMPDIR");
  return CreateIn(parent.empty() ? "/tmp" : parent);
}

Result<TemporaryDirectory> TemporaryDirectory::CreateIn(const fs::path& parent) {
  std::error_code ignored;
  std::string name = fs::absolute(parent, ignored) / "portcap-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) return FileError("make a directory in", parent);
  return TemporaryDirectory(name);
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored;
  if (!path_.empty()) fs::remove_all(path_, ignored);
}

Result<void> MakeDirectories(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) return FileError("make the directory", path, error.value());
  return {};
}

}  // namespace portcap
