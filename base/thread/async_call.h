#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "portcap/base/latch.h"
#include "portcap/base/thread/thread_pool.h"

namespace portcap {

// A call that blocks and cannot be cut short, made on another thread. Destroying the AsyncCall
// leaves the thread to finish, so the job must keep alive all that it touches.
template <typename T>
class AsyncCall {
 public:
  static Result<AsyncCall> Start(ThreadPool& thread_pool, Duration linger, std::function<T()> job) {
    const auto state = std::make_shared<State>(State{PORTCAP_TRY(Latch::Create())});
    const auto run = [state, job = std::move(job)] {
      state->result = job();
      state->done->Set();
    };
    PORTCAP_TRY(thread_pool.Start(run, linger));
    return AsyncCall(state);
  }

  bool done() const { return state_->done->IsSet(); }
  int fd() const { return state_->done->fd(); }  // Readable once it is done.

  // Only once it is done.
  const T& result() const { return *state_->result; }

 private:
  struct State {
    std::shared_ptr<Latch> done;
    std::optional<T> result;
  };

  explicit AsyncCall(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace portcap
