#include "portcap/tests/messaging/stepped_hosts.h"

#include "portcap/base/testing.h"
#include "portcap/consumer/events/resource_cache.h"
#include "portcap/fabric/verbs/driver.h"

namespace portcap::messaging {

using fabric::Fabric;

SteppedHosts::SteppedHosts(fabric::Description description)
    : fabric_(Must(Fabric::Start(description, Fabric::Pace::kStepped))) {
  for (std::size_t host = 0; host < environments_.size(); ++host) {
    const Fabric::HostHandles handles =
        Must(fabric_.HandlesOn(description.hosts[host].host.name.value()));
    const auto driver =
        fabric::verbs::Driver::StartStepped(handles.uplink, timers_, 2 * description.seed + host);
    environments_.at(host) = {.host = handles.host,
                              .channels = handles.channels,
                              .provider = driver->provider(),
                              .provider_owner = driver,
                              .clock = this,
                              .linger = Duration::zero()};
    environments_.at(host).resource_cache->on_virtual_clock = true;
  }
}

Messenger SteppedHosts::MakeMessenger(std::size_t host, const MessengerOptions& options) const {
  Messenger messenger = Must(host == 0 ? Messenger::Listen(":7000", options, environment(host))
                                       : Messenger::Create(options, environment(host)));
  Must(messenger.fd());  // So that each poll looks at everything.
  return messenger;
}

void SteppedHosts::Settle() {
  do {
    timers_.Advance(fabric_.now() - now());
    // Asking for a host has its driver hear all that has come.
    for (const Environment& environment : environments_) Must(environment.host->Current());
  } while (fabric_.Step(Duration::zero()) || timers_.UntilNext() == Duration::zero());
}

bool SteppedHosts::Step(Duration most) {
  Settle();
  const Duration span = std::min(most, timers_.UntilNext().value_or(kForever));
  const bool waited = fabric_.Step(span);
  if (!waited) fabric_.Advance(span);
  Settle();
  return waited || span < most;
}

}  // namespace portcap::messaging
