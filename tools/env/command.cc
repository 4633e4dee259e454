#include "portcap/tools/env/command.h"

namespace portcap::cli {

Result<Exit> Run(const EnvCommand& /*command*/, bool /*json*/) {
  return Error{.code = ErrorCode::kUnsupported, .cause = "not built yet"};
}

}  // namespace portcap::cli
