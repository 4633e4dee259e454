#include "portcap/consumer/environment.h"

#include "portcap/capabilities/verbs_probe.h"
#include "portcap/provider/ibverbs_provider.h"
#include "portcap/ucma/kernel_channel.h"

namespace portcap {

const Environment& DefaultEnvironment() {
  static const Environment environment{.host = LiveHostSource(MakeVerbsProbe),
                                       .channels = KernelChannelSource(),
                                       .provider = IbverbsProvider()};
  return environment;
}

}  // namespace portcap
