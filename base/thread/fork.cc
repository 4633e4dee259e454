#include "portcap/base/thread/fork.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <set>

namespace portcap {
namespace {

// A thread that hangs in a driver must not stop the program from forking.
constexpr std::chrono::seconds kTimeout(2);

struct Forks {
  std::atomic<unsigned> count = 0;
  std::mutex mutex;  // Held across each fork. Guards all below.
  std::condition_variable allowed;
  int objections = 0;
  std::set<int> to_close;
};

Forks& TheForks();

void BeforeFork() {
  Forks& forks = TheForks();
  std::unique_lock lock(forks.mutex);
  forks.allowed.wait_for(lock, kTimeout, [&] { return forks.objections == 0; });
  lock.release();
}

void InParent() { TheForks().mutex.unlock(); }

void InChild() {
  Forks& forks = TheForks();
  ++forks.count;
  forks.objections = 0;
  while (!forks.to_close.empty()) close(forks.to_close.extract(forks.to_close.begin()).value());
  forks.mutex.unlock();
}

// Never destroyed: other threads may be using it while the program exits.
Forks& TheForks() {
  static Forks* const forks = [] {
    pthread_atfork(BeforeFork, InParent, InChild);
    return new Forks;
  }();
  return *forks;
}

}  // namespace

unsigned ForkCount() { return TheForks().count; }

NoFork::NoFork() {
  const std::scoped_lock lock(TheForks().mutex);
  ++TheForks().objections;
}

NoFork::~NoFork() {
  const std::scoped_lock lock(TheForks().mutex);
  if (--TheForks().objections == 0) TheForks().allowed.notify_all();
}

CloseOnFork::CloseOnFork(int fd) : fd_(fd) {
  const std::scoped_lock lock(TheForks().mutex);
  TheForks().to_close.insert(fd_);
}

CloseOnFork::~CloseOnFork() {
  const std::scoped_lock lock(TheForks().mutex);
  TheForks().to_close.erase(fd_);
}

}  // namespace portcap
