#include "portcap/tools/common/output.h"

#include <cerrno>

#include "portcap/base/file.h"
#include "portcap/tools/common/console.h"

namespace portcap::cli {

Result<void> WriteOutput(const std::string& file, std::string_view text) {
  if (file == "-") return Print(text);
  const Result<void> saved = ReplaceFile(file, text);
  if (saved) return {};
  // A path that cannot name a file is bad usage. A full disk is not.
  Error error = saved.error();
  for (const int bad_path : {ENOENT, ENOTDIR, EISDIR, ENAMETOOLONG, ELOOP}) {
    if (error.os_error == bad_path) error.code = ErrorCode::kInvalidArgument;
  }
  return error;
}

}  // namespace portcap::cli
