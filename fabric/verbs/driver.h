#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <vector>

#include "portcap/base/io/timer_queue.h"
#include "portcap/fabric/uplink.h"
#include "portcap/fabric/verbs/unmap_log.h"
#include "portcap/provider/interfaces.h"

namespace portcap::fabric::verbs {

// The software devices of one process on one host. Thread-safe. What is opened on it keeps it
// alive. calls.h has the verbs.
class Driver {
 public:
  // The uplink has one listener, so it serves one driver at a time. The log may be null.
  static Result<std::shared_ptr<Driver>> Start(std::shared_ptr<Uplink> uplink,
                                               const UnmapLog* unmap_log = nullptr);

  // With no thread or clock of its own, so that a seed fixes all that it does. One thread makes
  // every call, and moves the timer queue, which must outlive the driver.
  static std::shared_ptr<Driver> StartStepped(std::shared_ptr<Uplink> uplink,
                                              TimerQueue& timer_queue, std::uint64_t seed);

  ~Driver();

  // Those that are present now. They must not outlive the driver. As in libibverbs, a device that
  // has been removed lasts while one of these holds it or a context is open on it.
  std::vector<std::shared_ptr<ibv_device>> Devices();

  // New requests may be held back, and a command to rdma_cm must not overtake them.
  void SendAllPosts();

  // Sends those too, and the acknowledgement of any WRITE that the program may have seen.
  void BeforeExit();

  // Valid for as long as the driver.
  Provider provider();

  // The verbs for that context's objects. Null unless some Driver opened it.
  static const BaseVerbs* VerbsOf(const ibv_context& context);

 private:
  class Adapters;

  Driver() = default;
  static std::shared_ptr<Driver> Make(std::shared_ptr<Uplink> uplink, const UnmapLog* unmap_log);

  std::unique_ptr<Adapters> adapters_;
};

}  // namespace portcap::fabric::verbs
