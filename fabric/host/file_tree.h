#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <string>

#include "portcap/base/result.h"

namespace portcap::fabric::host {

struct File {
  enum class Type { kText, kSymlink, kDirectory };

  std::string contents;  // Or the link's target.
  Type type = Type::kText;

  bool operator==(const File&) const = default;
};

// By path, which starts with a slash. A folder needs an entry only if it may be empty.
using FileTree = std::map<std::string, File>;

// A new file, in a folder that exists. It lasts only as long as the run, so it needs none of
// ReplaceFile's care, or its fsync.
Result<void> CreateFile(const std::filesystem::path& path, std::string_view contents,
                        mode_t mode = 0444);

// The same for one that may exist. A reader sees all of the old contents or all of the new.
Result<void> SwapFile(const std::filesystem::path& path, std::string_view contents);

// Makes what is under `root` go from one tree to the other. A reader sees each file whole.
Result<void> UpdateFiles(const std::filesystem::path& root, const FileTree& before,
                         const FileTree& after);

}  // namespace portcap::fabric::host
