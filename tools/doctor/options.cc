#include "portcap/tools/doctor/command.h"

namespace portcap::cli {

void AddOptions(CLI::App& /*app*/, DoctorCommand& /*command*/) {}

}  // namespace portcap::cli
