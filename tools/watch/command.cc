#include "portcap/tools/watch/command.h"

namespace portcap::cli {

Result<Exit> Run(const WatchCommand& /*command*/, bool /*json*/) {
  return Error{.code = ErrorCode::kUnsupported, .cause = "not built yet"};
}

}  // namespace portcap::cli
