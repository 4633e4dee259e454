#pragma once

#include <functional>
#include <memory>
#include <mutex>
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
    const auto state = std::make_shared<State>();
    state->done = PORTCAP_TRY(Latch::Create());
    const auto run = [state, job = std::move(job)] {
      state->result = job();
      const std::scoped_lock lock(state->mutex);
      if (state->done) state->done->Set();
    };
    PORTCAP_TRY(thread_pool.Start(run, linger));
    // The descriptor closes with its last user, even if the job is never done.
    return AsyncCall({state.get(), [state](State*) {
                        const std::scoped_lock lock(state->mutex);
                        state->done.reset();
                      }});
  }

  bool done() const { return state_->done->IsSet(); }
  std::shared_ptr<const Latch> done_latch() const { return {state_, state_->done.get()}; }

  // Only once it is done.
  const T& result() const { return *state_->result; }

 private:
  struct State {
    std::mutex mutex;  // Keeps `done` while the other thread sets it.
    std::shared_ptr<Latch> done;
    std::optional<T> result;
  };

  explicit AsyncCall(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace portcap
