#pragma once

#include <sys/types.h>

#include <atomic>
#include <ctime>
#include <functional>
#include <optional>
#include <vector>

#include "portcap/base/io/timer_queue.h"
#include "portcap/fabric/packet.h"
#include "portcap/fabric/verbs/objects.h"

namespace portcap::fabric::verbs {

class Engine;

// Holds new requests back until the program waits for them. Whatever it does to a request before
// then, it does before it can know of delivery, so the checks neither miss it nor guess.
class PostDelay : NonCopyable {
 public:
  // A program that waits by other means than verbs gets its requests sent after this time.
  static constexpr Duration kLimit = std::chrono::milliseconds(1);

  PostDelay(Engine& engine, std::function<void(QpName)> release)
      : engine_(engine), release_(std::move(release)) {}

  // Whether the QP is to hold its requests until it is released. `checked` says that a check is
  // interested in them.
  bool Hold(QpName qp, bool checked);

  bool holds_any() const { return holds_any_; }  // Needs no lock.

  void OnWait();  // Releases all but those that jitter delays.
  void ReleaseAll() { Release(kForever); }

 private:
  struct Held {
    QpName qp;
    Duration not_before;
  };

  // The thread that has posted last.
  struct Poster {
    pid_t id = 0;
    clockid_t cpu_clock = 0;
    std::optional<Duration> cpu_time;  // At the first look.
  };

  Duration Jitter();
  void Release(Duration now);
  void StartTimer(Duration delay);
  void OnTimer(Duration delay);
  bool PosterAwaitsCpu();

  Engine& engine_;
  const std::function<void(QpName)> release_;
  std::vector<Held> held_;
  std::vector<Held> releasing_;  // Kept for its memory.
  std::atomic<bool> holds_any_ = false;
  Poster poster_;
  Duration held_since_{};
  Timer timer_;
  Duration repaid_at_{};  // When the delays so far will have become a small part of the run.
};

}  // namespace portcap::fabric::verbs
