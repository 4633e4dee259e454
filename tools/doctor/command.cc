#include "portcap/tools/doctor/command.h"

namespace portcap::cli {

Result<Exit> Run(const DoctorCommand& /*command*/, bool /*json*/) {
  return Error{.code = ErrorCode::kUnsupported, .cause = "not built yet"};
}

}  // namespace portcap::cli
