#include "portcap/tools/commands/snapshot/command.h"

#include "portcap/tools/commands/doctor/host_report.h"

namespace portcap::cli {

Result<Exit> Run(const SnapshotCommand& command, bool /*json*/) {
  PORTCAP_TRY(doctor::SaveHostReport(PORTCAP_TRY(doctor::LoadHostReport(command.host)),
                                     command.output.value_or("-")));
  return Exit::kDone;
}

}  // namespace portcap::cli
