// What a helper may not do. Runs under `portcap sim`, like the other tests of this program.

#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <rdma/rdma_cma.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <functional>

#include "portcap/base/testing.h"
#include "portcap/consumer/c/port_of.h"
#include "portcap/consumer/c/portcap.h"

namespace {

enum Status { kFree, kWrong, kAllocates, kLocks, kNoFilter };

bool on_trial = false;  // Set only in a child, which has one thread.

}  // namespace

// These two stand in front of the C library's.
extern "C" void* malloc(std::size_t size) {
  if (on_trial) _exit(kAllocates);
  return aligned_alloc(alignof(std::max_align_t), size);
}

extern "C" int pthread_mutex_lock(pthread_mutex_t* mutex) {
  if (on_trial) _exit(kLocks);
  static auto* const next = dlsym(RTLD_NEXT, "pthread_mutex_lock");
  return reinterpret_cast<int (*)(pthread_mutex_t*)>(next)(mutex);
}

namespace portcap {
namespace {

bool AllowOnlyExit() {
  auto code = std::to_array<sock_filter>({
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
  });
  const sock_fprog filter{code.size(), code.data()};
  return prctl(PR_SET_DUMPABLE, 0) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

// The first thing that `work` costs. It returns whether its answers were right.
std::string CostOf(const std::function<bool()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    if (!AllowOnlyExit()) _exit(kNoFilter);
    on_trial = true;
    _exit(work() ? kFree : kWrong);
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child) return "no child";
  if (WIFSIGNALED(status)) return WTERMSIG(status) == SIGSYS ? "a system call" : "a crash";
  constexpr std::array kCosts{"nothing", "a wrong answer", "memory", "a lock", "no filter"};
  return kCosts.at(WEXITSTATUS(status));
}

class CostTest : public testing::Test {
 protected:
  void SetUp() override {
    if (CostOf([] { return true; }) == "no filter") GTEST_SKIP() << "seccomp is not allowed here";
    ASSERT_EQ(CostOf([] { return getppid() > 0; }), "a system call");
    ASSERT_EQ(CostOf([] { return !std::string(100, 'x').empty(); }), "memory");
    ASSERT_EQ(CostOf([] {
                pthread_mutex_t mutex{};
                return pthread_mutex_lock(&mutex) == 0;
              }),
              "a lock");
  }
};

TEST_F(CostTest, TheTablesHelpersAreFree) {
  const std::shared_ptr<const Host> host = Must(c::CurrentHost());
  const auto ask = [&] {
    const Port& port = *FindPort(host->table, "mixed0/1");
    return port.Has(Cap::kTechIb) && HasConnectionManager(port) && IsActive(port) &&
           ArpTypeOf(port) == ArpType::kInfiniBand && DefaultGidType(port) == GidType::kIb &&
           FindPkey(port, Pkey{1})->index == 1 && PrivateDataLimitsOf(port)->connect == 56;
  };
  EXPECT_EQ(CostOf(ask), "nothing");
}

TEST_F(CostTest, FlagsAndFittingAreFreeAfterTheFirstCall) {
  const std::unique_ptr<ibv_context*, void (*)(ibv_context**)> devices(rdma_get_devices(nullptr),
                                                                       rdma_free_devices);
  ibv_context** mixed = devices.get();
  while (*mixed != nullptr && std::string_view((*mixed)->device->name) != "mixed0") ++mixed;
  ASSERT_NE(*mixed, nullptr);
  const auto ask = [&] {
    const rdma_cm_id id{.verbs = *mixed, .port_num = 2};
    rdma_conn_param param{.initiator_depth = 254};
    int first = -1;
    int second = -1;
    int access = 0;
    return portcap_has(*mixed, 1, "tech_ib", &first) == PORTCAP_OK && first == 1 &&
           portcap_has(*mixed, 2, "tech_ib", &second) == PORTCAP_OK && second == 0 &&
           portcap_fit_connect(&id, &param) == PORTCAP_OK && param.initiator_depth < 254 &&
           portcap_fit_accept(&id, &param) == PORTCAP_OK &&
           portcap_fit_read_sink(*mixed, 1, &access) == PORTCAP_OK && access != 0;
  };
  ASSERT_TRUE(ask());
  EXPECT_EQ(CostOf(ask), "nothing");
}

}  // namespace
}  // namespace portcap
