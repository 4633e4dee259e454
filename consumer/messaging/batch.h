#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "portcap/consumer/messaging/held_slice.h"
#include "portcap/consumer/messaging/protocol.h"
#include "portcap/consumer/session.h"

namespace portcap::messaging {

// A transfer that is under way.
struct Batch {
  struct Step {
    Operation operation;
    HeldSlice local;
    BufferState::Retention retention = local.Retain();
  };

  // The first failure stands. What has not begun by then is left undone.
  void Fail(const Error& error) {
    if (!failure) failure = error;
  }

  std::vector<Step> steps;
  std::size_t chunks_left = 0;  // Waiting, in flight or behind a fence.
  bool reads_message = false;
  bool may_have_changed_peer = false;
  std::optional<Error> failure;
  std::function<void(const Result<void>&)> on_done;
};

// A part of one step, which goes over one rail.
struct Chunk {
  const Operation& operation() const { return batch->steps[step].operation; }
  const HeldSlice& local() const { return batch->steps[step].local; }

  // Each chunk ends in exactly one of these.
  void Finish() const { --batch->chunks_left; }
  void Fail(const Error& error) const {
    batch->Fail(error);
    Finish();
  }

  Batch* batch;
  std::size_t step;
  std::uint64_t offset;  // Within the step.
  std::uint64_t length;
  bool copied_by_choice = false;  // To spare locked memory, and not because a READ has failed.
};

// Why the peer refused the operation.
Error Explain(Refusal refusal, const Operation& operation);

}  // namespace portcap::messaging
