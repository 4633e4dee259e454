#include "portcap/tests/guarantees/region_log.h"

#include <unistd.h>

#include <map>
#include <mutex>

#include "portcap/provider/interfaces.h"

namespace portcap::guarantees {

struct RegionLog::State {
  static ibv_mr* Register(ibv_pd* pd, void* address, std::size_t size, int access) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    const std::size_t spanned = reinterpret_cast<std::uintptr_t>(address) % page + size;
    const std::scoped_lock lock(state().mutex);
    ibv_mr* region = (state().real.reg_mr)(pd, address, size, access);
    if (region == nullptr || size == 1) return region;
    state().live[region] = {size, access, (spanned + page - 1) / page * page};
    ++state().registrations;
    return region;
  }

  static int Deregister(ibv_mr* region) {
    const std::scoped_lock lock(state().mutex);
    const int os_error = state().real.dereg_mr(region);
    if (os_error == 0) state().live.erase(region);
    return os_error;
  }

  static const void* QueryInterface(void* self, const InterfaceGuid* guid, const PortName* port) {
    const std::scoped_lock lock(state().mutex);
    const void* table = state().query_interface(self, guid, port);
    if (table == nullptr || *guid != BaseVerbs::kGuid) return table;
    state().logging = state().real = *static_cast<const BaseVerbs*>(table);
    state().logging.reg_mr = Register;
    state().logging.dereg_mr = Deregister;
    return &state().logging;
  }

  std::mutex mutex;  // Guards all below.
  QueryInterfaceFunction* query_interface = nullptr;
  BaseVerbs real;
  BaseVerbs logging;
  std::map<ibv_mr*, Region> live;
  std::size_t registrations = 0;
};

RegionLog::State& RegionLog::state() {
  static State only;
  return only;
}

RegionLog::RegionLog(Environment& environment) {
  state().query_interface =
      std::exchange(environment.provider.query_interface, State::QueryInterface);
  environment.resource_cache =
      MakeResourceCache();  // A device that is open already would go unseen.
}

RegionLog::~RegionLog() {
  const std::scoped_lock lock(state().mutex);
  state().live.clear();
  state().registrations = 0;
}

std::vector<RegionLog::Region> RegionLog::Live() const {
  const std::scoped_lock lock(state().mutex);
  std::vector<Region> regions;
  regions.reserve(state().live.size());
  for (const auto& [handle, region] : state().live) regions.push_back(region);
  return regions;
}

std::size_t RegionLog::CountAllowing(int access) const {
  std::size_t count = 0;
  for (const Region& region : Live()) count += (region.access & access) != 0 ? 1 : 0;
  return count;
}

std::size_t RegionLog::PinnedBytes() const {
  std::size_t total = 0;
  for (const Region& region : Live()) total += region.pinned;
  return total;
}

std::size_t RegionLog::registrations() const {
  const std::scoped_lock lock(state().mutex);
  return state().registrations;
}

}  // namespace portcap::guarantees
