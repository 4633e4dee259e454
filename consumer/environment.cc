#include "portcap/consumer/environment.h"

#include "portcap/addr/live_host.h"
#include "portcap/capabilities/verbs_probe.h"
#include "portcap/provider/ibverbs_provider.h"
#include "portcap/ucma/kernel_channel.h"

namespace portcap {

const Environment& DefaultEnvironment() {
  static const std::shared_ptr<HostSource> host = LiveHostSource(MakeVerbsAccess);
  static const Environment environment{
      .host = host, .channels = KernelChannelSource(host), .provider = IbverbsProvider()};
  return environment;
}

}  // namespace portcap
