// Incorrect programs, and correct ones that resemble them.

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <tuple>

#include "portcap/tests/sim/workload/ranks.h"
#include "portcap/tests/sim/workload/workloads.h"

namespace portcap::workload {
namespace {

constexpr std::uint64_t kLast = 42;

// A new connection within one process, and memory at each end.
struct Trial {
  Trial(const Node& node, std::size_t size)
      : node(node), source(node.NewRegion(size)), target(node.NewRegion(size)) {
    std::tie(sender, receiver) = node.ConnectToItself();
  }

  void Write() const { Post(sender, IBV_WR_RDMA_WRITE, source, target.Remote(), kLast); }

  // Until the request that has the id kLast has completed, in whatever way.
  void AwaitLast() const {
    while (node.Await().wr_id != kLast) {
    }
  }

  const Node& node;
  Region source;
  Region target;
  ibv_qp* sender = nullptr;
  ibv_qp* receiver = nullptr;
};

void Repeat(const Arguments& arguments, const std::function<void(Trial&)>& mistake) {
  const Node node(arguments.wire, 0);
  for (std::size_t i = 0; i < arguments.numbers[0]; ++i) {
    Trial trial(node, arguments.numbers[1]);
    mistake(trial);
  }
}

void Remap(Memory memory) {
  munmap(memory.data(), memory.size());
  // Another thread may have taken the place, which leaves the registration just as stale.
  (void)mmap(memory.data(), memory.size(), PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
}

void AwaitByte(std::byte& place, std::byte value) {
  AwaitUntil([&] { return std::atomic_ref(place).load() == value; }, "see a WRITE arrive");
}

}  // namespace

void ReuseBuffer(const Arguments& arguments) {
  std::size_t place = 0;
  Repeat(arguments, [&](const Trial& trial) {
    PostReceive(trial.receiver, trial.target, kLast);
    Post(trial.sender, IBV_WR_SEND, trial.source);
    place = (place + 7919) % trial.source.bytes.size();
    trial.source.bytes[place] = std::byte{1};
    trial.AwaitLast();
  });
}

void DestroyEarly(const Arguments& arguments) {
  Repeat(arguments, [](const Trial& trial) {
    trial.Write();
    ibv_destroy_qp(trial.sender);
  });
}

void DeregisterSource(const Arguments& arguments) {
  Repeat(arguments, [](const Trial& trial) {
    trial.Write();
    ibv_dereg_mr(trial.source.mr);
    trial.AwaitLast();
  });
}

void DeregisterSink(const Arguments& arguments) {
  Repeat(arguments, [](const Trial& trial) {
    Post(trial.sender, IBV_WR_RDMA_READ, trial.source, trial.target.Remote(), kLast);
    ibv_dereg_mr(trial.source.mr);
    trial.AwaitLast();
  });
}

void DeregisterReceive(const Arguments& arguments) {
  Repeat(arguments, [](const Trial& trial) {
    PostReceive(trial.receiver, trial.target, kLast);
    ibv_dereg_mr(trial.target.mr);
    Post(trial.sender, IBV_WR_SEND, trial.source);
    trial.AwaitLast();
  });
}

void RemapSource(const Arguments& arguments) {
  Repeat(arguments, [](const Trial& trial) {
    Remap(trial.source.bytes);
    trial.Write();
    trial.AwaitLast();
  });
}

void RemapTarget(const Arguments& arguments) {
  Repeat(arguments, [](const Trial& trial) {
    Remap(trial.target.bytes);
    PostReceive(trial.receiver, trial.source, kLast);  // It is flushed once the WRITE is refused.
    Post(trial.sender, IBV_WR_RDMA_WRITE, trial.source, trial.target.Remote());
    trial.AwaitLast();
  });
}

// As a cache of registrations does that does not hear of `free`.
void FreeSource(const Arguments& arguments) {
  mallopt(M_MMAP_THRESHOLD, 128 << 10);  // Otherwise it grows at the first free.
  Repeat(arguments, [](Trial& trial) {
    const std::size_t size = trial.target.bytes.size();
    void* block = std::malloc(size);
    trial.source = trial.node.Register({static_cast<std::byte*>(block), size});
    std::free(block);
    const std::vector<std::byte> next(size);
    trial.Write();
    trial.AwaitLast();
  });
}

void OverrunCq(const Arguments& arguments) {
  for (std::size_t i = 0; i < arguments.numbers[0]; ++i) {
    const Node node(arguments.wire, 0, 3);
    const Trial trial(node, arguments.numbers[1]);
    for (int j = 0; j < 8; ++j) trial.Write();
    for (ibv_async_event event{}; ibv_get_async_event(node.pd()->context, &event) == 0;) {
      ibv_ack_async_event(&event);
      if (event.event_type == IBV_EVENT_CQ_ERR) break;
    }
  }
}

void NearMistakes(const Arguments& arguments) {
  constexpr std::size_t kSize = 256 << 10;
  const Node node(arguments.wire, 0);
  {  // It learns of delivery by other means than a completion.
    const Trial trial(node, kSize);
    for (int i = 1; i <= 50; ++i) {
      std::ranges::fill(trial.source.bytes, std::byte(i));
      trial.Write();
      AwaitByte(trial.target.bytes.back(), std::byte(i));
    }
    ibv_dereg_mr(trial.source.mr);
    for (int i = 1; i <= 50; ++i) trial.AwaitLast();
  }
  {  // A peer's WRITE changes a buffer that is waiting to be sent.
    const Trial trial(node, 16 * kSize);
    trial.target.bytes.back() = std::byte{1};
    trial.Write();
    Post(trial.receiver, IBV_WR_RDMA_WRITE, trial.target.Part((16 * kSize) - 1, 1),
         trial.source.Remote(), kLast);
    trial.AwaitLast();
    trial.AwaitLast();
  }
  {  // It sees its requests' effects through another verb.
    const Node own(arguments.wire, 0);
    const Trial trial(own, 8);
    for (int i = 0; i < 4; ++i) trial.Write();
    Require(arguments.wire != "iwarp" || ibv_resize_cq(trial.sender->send_cq, 1) == EINVAL,
            "see completions in the CQ");
  }
  {  // It gives its work up, and deregisters receives that nothing will fill.
    const Trial trial(node, kSize);
    PostReceive(trial.sender, trial.source);
    trial.Write();
    ibv_qp_attr error{.qp_state = IBV_QPS_ERR};
    ibv_modify_qp(trial.sender, &error, IBV_QP_STATE);
    ibv_dereg_mr(trial.source.mr);
    ibv_destroy_qp(trial.sender);
    trial.AwaitLast();
  }
  {  // It unmaps a part that it does not use, and registers new memory at an old address.
    Trial trial(node, kSize);
    Remap(trial.source.bytes.last(kSize / 2));
    trial.source = trial.source.Part(0, kSize / 2);
    Remap(trial.target.bytes);
    trial.target = node.Register(trial.target.bytes);
    trial.Write();
    ibv_wc completion = node.Await();
    while (completion.wr_id != kLast) completion = node.Await();
    Require(completion.status == IBV_WC_SUCCESS, "use what is still mapped");
  }
}

}  // namespace portcap::workload
