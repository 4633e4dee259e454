#include "portcap/addr/snapshot.h"
#include "portcap/base/file.h"
#include "portcap/tools/cli/commands.h"
#include "portcap/tools/cli/load_host.h"

namespace portcap::cli {

Result<Exit> Run(const SnapshotCommand& command, bool /*json*/) {
  const std::string snapshot = WriteSnapshot(PORTCAP_TRY(LoadHost(command.host)));
  const std::string output = command.output.value_or("-");
  PORTCAP_TRY(output == "-" ? Print(snapshot) : ReplaceFile(output, snapshot));
  return Exit::kDone;
}

}  // namespace portcap::cli
