#pragma once

#include <cstddef>
#include <memory>

namespace portcap {

std::size_t PageSize();

// Whether this kernel lets a fork take registered pages from under a device, as before Linux 5.12.
// libibverbs then has to keep those pages out of the child.
bool ForkNeedsProtection();

// Zeros. The block has its pages to itself if it fills one, so that the fewest are pinned, and also
// where a forked child would lose whatever shared them. A large block takes no memory until it is
// used, and gives it back to the system at the end. Throws std::bad_alloc.
std::shared_ptr<std::byte> AllocateRegistrable(std::size_t size);

}  // namespace portcap
