#include "portcap/tools/commands/snapshot/command.h"

#include "portcap/tools/commands/doctor/host_facts.h"

namespace portcap::cli {

Result<Exit> Run(const SnapshotCommand& command, bool /*json*/) {
  PORTCAP_TRY(doctor::SaveHostFacts(PORTCAP_TRY(doctor::LoadHostFacts(command.host)),
                                    command.output.value_or("-")));
  return Exit::kDone;
}

}  // namespace portcap::cli
