#include "portcap/fabric/host/file_tree.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "portcap/base/blocking_io.h"
#include "portcap/base/file.h"

namespace portcap::fabric::host {
namespace {

namespace fs = std::filesystem;

Result<void> Create(const fs::path& path, const File& file) {
  if (file.type == File::Type::kDirectory) return MakeDirectories(path);
  if (file.type == File::Type::kText) return CreateFile(path, file.contents);
  if (symlink(file.contents.c_str(), path.c_str()) == 0) return {};
  return SystemError("make " + path.native(), errno);
}

// The draft lies beside `neighbour`, where no reader lists it.
Result<void> Replace(const fs::path& neighbour, const fs::path& path, const File& file) {
  const fs::path draft = neighbour.native() + ".draft";
  unlink(draft.c_str());
  PORTCAP_TRY(Create(draft, file));
  if (rename(draft.c_str(), path.c_str()) == 0) return {};
  return SystemError("write " + path.native(), errno);
}

// The highest folder of `path` that the tree has nothing in; or else the path itself.
std::string HighestUnused(const std::string& path, const FileTree& tree) {
  for (std::size_t end = path.find('/', 1); end != std::string::npos;
       end = path.find('/', end + 1)) {
    const std::string folder = path.substr(0, end);
    const auto next = tree.lower_bound(folder + '/');
    const bool used = next != tree.end() && next->first.starts_with(folder + '/');
    if (!used && !tree.contains(folder)) return folder;
  }
  return path;
}

}  // namespace

Result<void> CreateFile(const fs::path& path, std::string_view contents, mode_t mode) {
  const Fd fd(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!fd) return SystemError("write " + path.native(), errno);
  return WriteAll(fd.get(), contents, path.native());
}

Result<void> SwapFile(const fs::path& path, std::string_view contents) {
  return Replace(path, path, {std::string(contents)});
}

Result<void> UpdateFiles(const fs::path& root, const FileTree& before, const FileTree& after) {
  for (const auto& [path, file] : before) {
    std::error_code ignored;
    if (!after.contains(path)) fs::remove_all(root.native() + HighestUnused(path, after), ignored);
  }
  fs::path folder;
  for (const auto& [path, file] : after) {
    const fs::path whole = root.native() + path;
    if (const auto old = before.find(path); old != before.end()) {
      if (old->second != file) PORTCAP_TRY(Replace(root, whole, file));
      continue;
    }
    if (std::exchange(folder, whole.parent_path()) != folder) PORTCAP_TRY(MakeDirectories(folder));
    PORTCAP_TRY(Create(whole, file));
  }
  return {};
}

}  // namespace portcap::fabric::host
