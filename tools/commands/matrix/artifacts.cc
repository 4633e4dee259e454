#include "portcap/tools/commands/matrix/artifacts.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "portcap/base/blocking_io.h"
#include "portcap/base/fd.h"
#include "portcap/base/file.h"

namespace portcap::matrix {
namespace {

namespace fs = std::filesystem;

fs::path Numbered(const fs::path& path, int number) {
  return number == 1 ? path : fs::path(fmt::format("{}.{}", path.native(), number));
}

// These two do not follow a link.
bool IsTaken(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool IsDirectory(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(fs::symlink_status(path, ignored));
}

Result<void> CopyContents(const fs::path& from, const fs::path& into) {
  for (const std::string& name : PORTCAP_TRY(ListDirectory(from))) {
    if (IsDirectory(from / name) && IsDirectory(into / name)) {
      PORTCAP_TRY(CopyContents(from / name, into / name));
      continue;
    }
    int number = 1;
    while (IsTaken(Numbered(into / name, number))) ++number;
    std::error_code error;
    fs::copy(from / name, Numbered(into / name, number),
             fs::copy_options::recursive | fs::copy_options::copy_symlinks, error);
    if (error) return SystemError("copy artifacts to " + into.native(), error.value());
  }
  return {};
}

}  // namespace

std::string ArtifactName(const Coordinates& at) {
  std::string name = at.ToString();
  std::ranges::replace(name, '/', '_');
  return name;
}

// Creating the log claims the name, even against another run at the same moment.
Result<fs::path> StartArtifacts(const fs::path& root, const CellResult& result) {
  PORTCAP_TRY(MakeDirectories(root));
  for (int number = 1;; ++number) {
    fs::path directory = Numbered(root / ArtifactName(result.at), number);
    if (IsTaken(directory)) continue;
    const std::string path = directory.native() + ".log";
    const Fd log(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (!log && errno == EEXIST) continue;
    if (!log) return SystemError("write " + path, errno);
    PORTCAP_TRY(WriteAll(log.get(), result.log, path));
    PORTCAP_TRY(MakeDirectories(directory));
    return directory;
  }
}

Result<void> MoveContents(const fs::path& from, const fs::path& into) {
  PORTCAP_TRY(CopyContents(from, into));
  std::error_code ignored;
  fs::remove_all(from, ignored);
  return {};
}

}  // namespace portcap::matrix
