#pragma once

#include <string_view>

#include "portcap/base/result.h"

namespace portcap::cma {

// A call that fails with the errno that Linux gives, and with the cause that Linux leaves out.
Error Refusal(int os_error, std::string_view cause);

}  // namespace portcap::cma
