#include "portcap/tools/compare/command.h"

namespace portcap::cli {

Result<Exit> Run(const CompareCommand& /*command*/, bool /*json*/) {
  return Error{.code = ErrorCode::kUnsupported, .cause = "not built yet"};
}

}  // namespace portcap::cli
