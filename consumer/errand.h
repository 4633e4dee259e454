#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "portcap/base/latch.h"
#include "portcap/base/thread/quiet_thread.h"

namespace portcap {

// A call that blocks and cannot be cut short, made on a thread of its own. Destroying the errand
// leaves the thread to finish, so the job must keep alive all that it touches.
template <typename T>
class Errand {
 public:
  static Result<Errand> Start(std::function<T()> job) {
    const auto state = std::make_shared<State>(State{PORTCAP_TRY(Latch::Create())});
    PORTCAP_TRY(StartQuietThread([state, job = std::move(job)] {
      state->result = job();
      state->done->Set();
    })).detach();
    return Errand(state);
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

  explicit Errand(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace portcap
