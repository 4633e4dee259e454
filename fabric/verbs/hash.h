#pragma once

#include <cstdint>

#include "portcap/base/bytes.h"

namespace portcap::fabric::verbs {

std::uint64_t Hash(ByteView bytes);

}  // namespace portcap::fabric::verbs
