#include "portcap/fabric/verbs/hash.h"

#define XXH_INLINE_ALL  // The preload library must load no other library into a program.
#include <xxhash.h>

namespace portcap::fabric::verbs {

std::uint64_t Hash(ByteView bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

}  // namespace portcap::fabric::verbs
