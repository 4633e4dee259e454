#include "portcap/tools/decode/command.h"

namespace portcap::cli {

Result<Exit> Run(const DecodeCommand& /*command*/, bool /*json*/) {
  return Error{.code = ErrorCode::kUnsupported, .cause = "not built yet"};
}

}  // namespace portcap::cli
