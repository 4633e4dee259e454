#include "portcap/tools/hardware/affinity.h"

#include <algorithm>

namespace portcap::hardware {

std::vector<Affinity> AffinitiesOf(const Hardware& hardware, const Roles& roles) {
  const std::vector<const Port*> ports = roles.ActivePorts(Role::kCompute);
  std::map<const Port*, int> users;
  std::vector<Affinity> affinities;
  for (const PciFunction* gpu : hardware.Gpus()) {
    Affinity& best = affinities.emplace_back(Affinity{.gpu = gpu});
    for (const Port* port : ports) {
      const PciFunction* card = hardware.FunctionOf(*port);
      if (card == nullptr) continue;
      const Distance distance = DistanceBetween(*gpu, *card);
      if (best.port == nullptr ||
          std::pair(distance, users[port]) < std::pair(best.distance, users[best.port])) {
        best = {gpu, port, distance};
      }
    }
    ++users[best.port];
  }
  return affinities;
}

bool IsTopologyHidden(const std::vector<Affinity>& affinities) {
  return affinities.size() > 1 && std::ranges::all_of(affinities, [](const Affinity& each) {
           return each.port != nullptr && !each.gpu->numa_node && !AvoidsCpu(each.distance);
         });
}

}  // namespace portcap::hardware
