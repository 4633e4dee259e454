#pragma once

#include <string_view>

#include "portcap/base/result.h"

namespace portcap {

// A call that fails with the errno that Linux gives, and with the cause that Linux leaves out.
Error ErrnoError(int os_error, std::string_view cause);

}  // namespace portcap
