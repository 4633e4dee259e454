#include "portcap/tools/cli/commands.h"
#include "portcap/tools/doctor/subject.h"

namespace portcap::cli {

Result<Exit> Run(const SnapshotCommand& command, bool /*json*/) {
  PORTCAP_TRY(doctor::SaveSubject(PORTCAP_TRY(doctor::LoadSubject(command.host)),
                                  command.output.value_or("-")));
  return Exit::kDone;
}

}  // namespace portcap::cli
