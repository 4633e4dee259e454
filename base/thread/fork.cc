#include "portcap/base/thread/fork.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <mutex>
#include <set>

namespace portcap {
namespace {

struct Forks {
  pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;  // A fork holds it as the writer.
  std::atomic<unsigned> count = 0;
  std::mutex mutex;        // Taken only within a NoFork.
  std::set<int> to_close;  // Guarded by mutex.
};

Forks& TheForks();

void InChild() {
  Forks& forks = TheForks();
  ++forks.count;
  while (!forks.to_close.empty()) close(forks.to_close.extract(forks.to_close.begin()).value());
  // The lock knows its writer by a thread id, which has changed.
  pthread_rwlock_init(&forks.gate, nullptr);
}

// Never destroyed: other threads may be using it while the program exits.
Forks& TheForks() {
  static Forks* const forks = [] {
    pthread_atfork([] { pthread_rwlock_wrlock(&TheForks().gate); },
                   [] { pthread_rwlock_unlock(&TheForks().gate); }, InChild);
    return new Forks;
  }();
  return *forks;
}

}  // namespace

unsigned ForkCount() { return TheForks().count; }

NoFork::NoFork() { pthread_rwlock_rdlock(&TheForks().gate); }

NoFork::~NoFork() { pthread_rwlock_unlock(&TheForks().gate); }

CloseOnFork::CloseOnFork(int fd) : fd_(fd) {
  const NoFork no_fork;
  const std::scoped_lock lock(TheForks().mutex);
  TheForks().to_close.insert(fd_);
}

CloseOnFork::~CloseOnFork() {
  const NoFork no_fork;
  const std::scoped_lock lock(TheForks().mutex);
  TheForks().to_close.erase(fd_);
}

}  // namespace portcap
