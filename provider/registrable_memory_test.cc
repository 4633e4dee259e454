#include "portcap/provider/registrable_memory.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <new>
#include <vector>

namespace portcap {
namespace {

TEST(RegistrableMemoryTest, ALargeBlockKeepsNoPageOfAnEarlierOne) {
  constexpr std::size_t kSize = std::size_t{256} << 10;
  for (int round = 0; round < 4; ++round) {
    const std::shared_ptr<std::byte> block = AllocateRegistrable(kSize);
    std::vector<unsigned char> pages(kSize / PageSize());
    ASSERT_EQ(mincore(block.get(), kSize, pages.data()), 0);
    EXPECT_EQ(std::ranges::count_if(pages, [](unsigned char page) { return (page & 1) != 0; }), 0)
        << "resident pages in round " << round;
    std::fill_n(block.get(), kSize, std::byte{1});
  }
}

TEST(RegistrableMemoryTest, ASizeBeyondTheAddressSpaceThrows) {
  EXPECT_THROW(AllocateRegistrable(PTRDIFF_MAX), std::bad_alloc);
  EXPECT_THROW(AllocateRegistrable(SIZE_MAX), std::bad_alloc);
}

}  // namespace
}  // namespace portcap
