#include <fcntl.h>
#include <infiniband/verbs.h>
#include <sched.h>
#include <unistd.h>

#include <thread>

#include "portcap/base/fd.h"
#include "portcap/base/testing.h"
#include "portcap/tests/differential/side.h"
#include "portcap/ucma/kernel_channel.h"

namespace portcap::differential {
namespace {

template <typename T, typename Release>
std::shared_ptr<T> Own(T* made, Release release, std::string_view action) {
  if (made == nullptr) Must(Result<void>(SystemError(action, errno)));
  return {made, release};
}

// The guest has one device.
struct Verbs {
  std::shared_ptr<ibv_device*> devices =
      Own(ibv_get_device_list(nullptr), ibv_free_device_list, "list devices");
  std::shared_ptr<ibv_context> context =
      Own(ibv_open_device(*devices), ibv_close_device, "open the device");
  std::shared_ptr<ibv_pd> pd = Own(ibv_alloc_pd(context.get()), ibv_dealloc_pd, "allocate a PD");
  std::shared_ptr<ibv_cq> cq =
      Own(ibv_create_cq(context.get(), 1, nullptr, nullptr, 0), ibv_destroy_cq, "create a CQ");
};

void SetScheduler(int policy) {
  const sched_param parameters{.sched_priority = sched_get_priority_min(policy)};
  EXPECT_EQ(sched_setscheduler(0, policy | SCHED_RESET_ON_FORK, &parameters), 0);
}

class Kernel final : public Side {
 public:
  // At real-time priority, a command runs to its end before the work that it queues, as ours do.
  explicit Kernel(Rig& rig) : rig_(rig) { SetScheduler(SCHED_FIFO); }
  ~Kernel() override { SetScheduler(SCHED_OTHER); }

  std::unique_ptr<Channel> Open() override { return Must(KernelChannelSource()->Open()); }

  std::shared_ptr<const std::uint32_t> CreateQp() override {
    if (!verbs_) verbs_.emplace();
    ibv_qp_init_attr wanted{.send_cq = verbs_->cq.get(),
                            .recv_cq = verbs_->cq.get(),
                            .cap = {1, 1, 1, 1},
                            .qp_type = IBV_QPT_RC};
    const auto qp = Own(ibv_create_qp(verbs_->pd.get(), &wanted), ibv_destroy_qp, "create a QP");
    return {qp, &qp->qp_num};
  }

  // No packet leaves the guest, so the kernel is done when no other thread can run.
  void Settle() override {
    for (const Deadline deadline(std::chrono::seconds(30)); OthersCanRun();) {
      if (deadline.Passed()) throw std::runtime_error("the kernel does not come to rest");
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }

  Duration Pass(Duration span) override { return span; }

  void SetPlugged(bool plugged) override {
    verbs_.reset();  // Removal waits for open contexts.
    rig_.SetPlugged(plugged);
  }
  void SetPortUp(bool up) override { rig_.SetPortUp(up); }
  void FailOver() override { rig_.FailOver(); }

  std::optional<int> device_index() const override { return rig_.port().device.index; }

 private:
  // The file reads "0.10 0.20 0.30 RUNNABLE/ALL LAST_PID".
  bool OthersCanRun() const {
    std::array<char, 128> text{};
    if (pread(load_.get(), text.data(), text.size() - 1, 0) <= 0) {
      Must(Result<void>(SystemError("read /proc/loadavg", errno)));
    }
    return std::strstr(text.data(), " 1/") == nullptr;
  }

  Rig& rig_;
  const Fd load_{open("/proc/loadavg", O_RDONLY | O_CLOEXEC)};
  std::optional<Verbs> verbs_;
};

}  // namespace

std::unique_ptr<Side> KernelSide(Rig& rig) { return std::make_unique<Kernel>(rig); }

}  // namespace portcap::differential
