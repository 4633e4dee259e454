// On a kernel that lets a fork take registered pages from under a device. The two functions below
// take the place of libibverbs'.

#include <gtest/gtest.h>

#include "portcap/provider/ibverbs_provider.h"
#include "portcap/provider/interfaces.h"
#include "portcap/provider/registrable_memory.h"

namespace {
ibv_fork_status fork_status = IBV_FORK_DISABLED;
}  // namespace

extern "C" ibv_fork_status ibv_is_fork_initialized() { return fork_status; }

extern "C" int ibv_fork_init() {
  fork_status = IBV_FORK_ENABLED;
  return 0;
}

namespace portcap {
namespace {

TEST(OldKernelTest, ForkProtectionIsOnBeforeADeviceIsOpened) {
  const Provider provider = IbverbsProvider();
  EXPECT_EQ(provider.Query<BaseVerbs>({"none", 1}).value().open_device(provider.self, "none"),
            nullptr);
  EXPECT_EQ(fork_status, IBV_FORK_ENABLED);
}

TEST(OldKernelTest, EvenASmallBufferHasItsPageToItself) {
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(AllocateRegistrable(8).get()) % PageSize(), 0);
}

}  // namespace
}  // namespace portcap
