#pragma once

#include <atomic>
#include <memory>

#include "portcap/base/thread/timer_thread.h"
#include "portcap/consumer/connect/mpa_probe.h"
#include "portcap/consumer/connect/path_cache.h"
#include "portcap/consumer/environment.h"
#include "portcap/consumer/events/id_event_queue.h"
#include "portcap/provider/domain.h"

namespace portcap {

// Thread-safe. In a forked child it starts afresh, and leaves what is the parent's alone.
class ResourceCache {
 public:
  ResourceCache();
  ResourceCache(const ResourceCache&) = delete;
  ResourceCache& operator=(const ResourceCache&) = delete;
  ~ResourceCache();

  struct EndQuery {
    void operator()(std::atomic<int>* count) const { --*count; }
  };
  using PathQuery = std::unique_ptr<std::atomic<int>, EndQuery>;

  // The right to have one query in flight. Null while `most` others hold it.
  PathQuery StartPathQuery(int most);

  // The open device that others on the port's device are using. Null if there is none.
  std::shared_ptr<const Domain> FindDomain(const Environment& environment, const Port& port);

  // Opens the device anew. FindDomain gives this one from now on.
  Result<std::shared_ptr<const Domain>> OpenDomain(const Environment& environment,
                                                   const Port& port);

  // The sole use of a QP that the caller owns, for as long as this is held. Null if another has it.
  std::shared_ptr<const void> ClaimQp(const ibv_qp* qp);

  // Opens it, if there is none. `anew` is for when the process's credentials have changed, which
  // also shuts it out of the devices that are open.
  Result<std::shared_ptr<EventChannel>> ChannelOfThisThread(
      const std::shared_ptr<ChannelSource>& source, Duration linger, bool anew = false);

  // Starts one, unless another connection's will do.
  Result<std::shared_ptr<const MpaProbe>> ProbeOf(const Endpoint& peer,
                                                  const std::optional<Address>& source,
                                                  ThreadPool& thread_pool, Duration linger);

  // For the next connection, if it is of any use to that.
  void KeepProbe(const std::shared_ptr<const MpaProbe>& probe, Duration linger);

  // Only the latest host's are kept.
  std::shared_ptr<PathCache> PathsOn(const std::shared_ptr<const Host>& host);

  TimerThread& timers();

  // For a fabric whose time moves only between calls, and whose commands never block. Nothing is
  // then left to another thread, so a seed fixes a whole run.
  bool on_virtual_clock = false;

 private:
  struct Store;
  Store& store();

  std::atomic<Store*> store_;
};

}  // namespace portcap
