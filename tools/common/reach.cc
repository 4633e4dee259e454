#include "portcap/tools/common/reach.h"

#include "portcap/addr/routing.h"
#include "portcap/capabilities/without_cm.h"

namespace portcap::cli {

std::string_view TransportOf(const Port& port) {
  if (port.Has(Cap::kOpaAh)) return "Omni-Path";
  if (port.Has(Cap::kTechIb)) return "InfiniBand";
  if (port.Has(Cap::kEthAh)) return "RoCE";
  if (OffersSrd(port)) return "EFA";
  return port.Has(Cap::kIwCm) ? "iWARP" : "another transport";
}

Reach ReachOf(const Host& host, const Link& link, const IpAddress& source,
              const IpAddress& destination) {
  if (source.family != destination.family) return Reach::kNone;
  for (const Result<Egress>& egress : FindEgresses(host, {destination, source, &link})) {
    if (!egress || egress->assumed_neighbour) continue;
    if (egress->link != &link && !egress->link->vrf_table) continue;
    return egress->gateway ? Reach::kRouted : Reach::kDirect;
  }
  return Reach::kNone;
}

}  // namespace portcap::cli
