#include "portcap/consumer/events/resource_cache.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <tuple>

#include "portcap/base/thread/fork.h"

namespace portcap {
namespace {

// A device that is removed and added again keeps its name, but not its index.
using DeviceKey = std::tuple<std::uintptr_t, void*, std::string, std::optional<int>>;

DeviceKey KeyOf(const Provider& provider, const Port& port) {
  return {reinterpret_cast<std::uintptr_t>(provider.query_interface), provider.self,
          port.device.name, port.device.index};
}

}  // namespace

struct ResourceCache::Store {
  // Things by key, for as long as someone else holds them. Thread-safe.
  template <typename Key, typename T>
  class Register {
   public:
    std::shared_ptr<T> Find(const Key& key) {
      const std::scoped_lock lock(mutex_);
      const auto found = entries_.find(key);
      return found == entries_.end() ? nullptr : found->second.lock();
    }

    void Enter(const Key& key, const std::shared_ptr<T>& thing) {
      const std::scoped_lock lock(mutex_);
      std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
      entries_[key] = thing;
    }

    void Clear() {
      const std::scoped_lock lock(mutex_);
      entries_.clear();
    }

   private:
    std::mutex mutex_;
    std::map<Key, std::weak_ptr<T>> entries_;  // Guarded by mutex_.
  };

  // So that it outlasts a gap between users. Without a thread to let go of it, it is not kept.
  void Keep(const std::shared_ptr<const void>& thing, Duration time) {
    if (time <= Duration::zero()) return;
    std::ignore = timers.Schedule(thing.get(), time, [thing] { return std::nullopt; });
  }

  bool inherited() const { return forks != ForkCount(); }

  const unsigned forks = ForkCount();
  std::atomic<int> path_queries = 0;
  Register<DeviceKey, const Domain> domains;
  Register<std::pair<std::thread::id, const ChannelSource*>, EventChannel> channels;
  Register<std::string, const MpaProbe> probes;

  std::mutex mutex;
  std::shared_ptr<PathCache> paths;            // Guarded by mutex.
  Register<const ibv_qp*, const void> claims;  // Entered under mutex.

  TimerThread timers;
};

std::shared_ptr<ResourceCache> MakeResourceCache() { return std::make_shared<ResourceCache>(); }

ResourceCache::ResourceCache() : store_(new Store) {}

ResourceCache::~ResourceCache() {
  if (!store_.load()->inherited()) delete store_.load();
}

ResourceCache::Store& ResourceCache::store() {
  Store* now = store_;
  if (!now->inherited()) return *now;
  auto fresh = std::make_unique<Store>();
  return store_.compare_exchange_strong(now, fresh.get()) ? *fresh.release() : *now;
}

TimerThread& ResourceCache::timers() { return store().timers; }

ResourceCache::PathQuery ResourceCache::StartPathQuery(int most) {
  std::atomic<int>& count = store().path_queries;
  for (int now = count; now < std::max(most, 1);) {
    if (count.compare_exchange_weak(now, now + 1)) return PathQuery(&count);
  }
  return nullptr;
}

std::shared_ptr<const Domain> ResourceCache::FindDomain(const Environment& environment,
                                                        const Port& port) {
  std::shared_ptr<const Domain> domain = store().domains.Find(KeyOf(environment.provider, port));
  if (domain) store().Keep(domain, environment.linger);
  return domain;
}

Result<std::shared_ptr<const Domain>> ResourceCache::OpenDomain(const Environment& environment,
                                                                const Port& port) {
  std::shared_ptr<const Domain> domain =
      PORTCAP_TRY(Domain::Open(environment.provider, port, environment.provider_owner));
  store().domains.Enter(KeyOf(environment.provider, port), domain);
  store().Keep(domain, environment.linger);
  return domain;
}

std::shared_ptr<const void> ResourceCache::ClaimQp(const ibv_qp* qp) {
  Store& kept = store();
  const std::scoped_lock lock(kept.mutex);
  if (kept.claims.Find(qp)) return nullptr;
  std::shared_ptr<const void> claim = std::make_shared<std::byte>();
  kept.claims.Enter(qp, claim);
  return claim;
}

Result<std::shared_ptr<EventChannel>> ResourceCache::ChannelOfThisThread(
    const std::shared_ptr<ChannelSource>& source, Duration linger, bool anew) {
  const std::pair<std::thread::id, const ChannelSource*> key(std::this_thread::get_id(),
                                                             source.get());
  if (anew) store().domains.Clear();
  std::shared_ptr<EventChannel> channel = anew ? nullptr : store().channels.Find(key);
  if (!channel) {
    channel = PORTCAP_TRY(OpenEventChannel(source, true));
    store().channels.Enter(key, channel);
  }
  store().Keep(channel, linger);
  return channel;
}

Result<std::shared_ptr<const MpaProbe>> ResourceCache::ProbeOf(const Endpoint& peer,
                                                               const std::optional<Address>& source,
                                                               ThreadPool& thread_pool,
                                                               Duration linger) {
  const std::string key = peer.ToString() + (source ? " from " + ToString(*source) : "");
  std::shared_ptr<const MpaProbe> probe = store().probes.Find(key);
  if (probe && probe->is_current()) return probe;
  probe = std::make_shared<const MpaProbe>(
      PORTCAP_TRY(MpaProbe::Start(peer, source, thread_pool, linger)));
  store().probes.Enter(key, probe);
  return probe;
}

void ResourceCache::KeepProbe(const std::shared_ptr<const MpaProbe>& probe, Duration linger) {
  if (probe->is_current()) store().Keep(probe, std::min(linger, MpaProbe::kLifetime));
}

std::shared_ptr<PathCache> ResourceCache::PathsOn(const std::shared_ptr<const Host>& host) {
  Store& kept = store();
  const std::scoped_lock lock(kept.mutex);
  if (!kept.paths || &kept.paths->host() != host.get())
    kept.paths = std::make_shared<PathCache>(host);
  return kept.paths;
}

}  // namespace portcap
