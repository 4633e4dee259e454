#pragma once

#include <memory>
#include <thread>

#include "portcap/base/clock.h"

namespace portcap {

// Holds a share in things for a while, so that they outlast a gap between users. It has a thread
// only while it holds something. Thread-safe.
class Keeper {
 public:
  Keeper();
  ~Keeper();  // Lets go of everything.

  // For `time` from now. Without a thread to let go of it, it is not kept.
  void Keep(std::shared_ptr<const void> thing, Duration time);

 private:
  struct Shelf;

  static void Tend(Shelf& shelf);

  const std::shared_ptr<Shelf> shelf_;
  std::thread thread_;  // Guarded by the shelf's mutex.
};

}  // namespace portcap
