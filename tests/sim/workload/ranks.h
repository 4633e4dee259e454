#pragma once

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#include "portcap/tests/sim/workload/node.h"

namespace portcap::workload {

// Values that forked processes share.
template <typename T>
std::span<T> Share(std::size_t count) {
  void* start =
      mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  Require(start != MAP_FAILED, "share memory");
  std::uninitialized_value_construct_n(static_cast<T*>(start), count);
  return {static_cast<T*>(start), count};
}

inline void AwaitUntil(const std::function<bool()>& done, std::string_view what) {
  for (const Deadline deadline(kTimeout); !done();) {
    Require(!deadline.Passed(), what);
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

// Forked processes, which end with this or with the run.
class Ranks {
 public:
  explicit Ranks(std::size_t count) : pids_(count) {
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(barrier_, &attributes, static_cast<unsigned>(count));
  }
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  ~Ranks() {
    for (std::size_t rank = 0; rank < pids_.size(); ++rank) Signal(rank, SIGKILL);
    for (const pid_t pid : pids_) waitpid(pid, nullptr, 0);
  }

  void Start(const std::function<void(std::size_t rank)>& work) {
    for (std::size_t rank = 0; rank < pids_.size(); ++rank) {
      pids_[rank] = fork();
      Require(pids_[rank] >= 0, "fork");
      if (pids_[rank] > 0) continue;
      work(rank);
      _exit(0);
    }
  }

  void Meet() const { pthread_barrier_wait(barrier_); }  // For all the ranks.

  // For the parent.
  void Signal(std::size_t rank, int signal) const { kill(pids_[rank], signal); }
  void Stop(std::size_t rank) const {
    Signal(rank, SIGSTOP);
    waitpid(pids_[rank], nullptr, WUNTRACED);
  }
  void AwaitSuccess() {
    for (; !pids_.empty(); pids_.pop_back()) {
      int status = 0;
      Require(wait(&status) > 0 && status == 0, "see every rank succeed");
    }
  }

 private:
  std::vector<pid_t> pids_;
  pthread_barrier_t* barrier_ = Share<pthread_barrier_t>(1).data();
};

}  // namespace portcap::workload
