#include <cerrno>

#include "portcap/addr/snapshot.h"
#include "portcap/base/file.h"
#include "portcap/tools/cli/commands.h"
#include "portcap/tools/cli/load_host.h"

namespace portcap::cli {
namespace {

// A path that cannot name a file is bad usage. A full disk is not.
Result<void> Save(const std::string& path, std::string_view snapshot) {
  const Result<void> saved = ReplaceFile(path, snapshot);
  if (saved) return {};
  Error error = saved.error();
  for (const int bad_path : {ENOENT, ENOTDIR, EISDIR, ENAMETOOLONG, ELOOP}) {
    if (error.os_error == bad_path) error.code = ErrorCode::kInvalidArgument;
  }
  return error;
}

}  // namespace

Result<Exit> Run(const SnapshotCommand& command, bool /*json*/) {
  const std::string snapshot = WriteSnapshot(PORTCAP_TRY(LoadHost(command.host)));
  const std::string output = command.output.value_or("-");
  PORTCAP_TRY(output == "-" ? Print(snapshot) : Save(output, snapshot));
  return Exit::kDone;
}

}  // namespace portcap::cli
