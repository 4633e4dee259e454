#include "portcap/consumer/environment.h"

#include <cstdio>

#include "portcap/addr/linux/live_host.h"
#include "portcap/base/printable.h"
#include "portcap/capabilities/linux/verbs_probe.h"
#include "portcap/provider/ibverbs_provider.h"
#include "portcap/ucma/kernel_channel.h"

namespace portcap {

void PrintToStderr(const Error& error) {
  std::fputs(("portcap: " + Printable(error.cause) + "; " + error.remedy + "\n").c_str(), stderr);
}

const Environment& DefaultEnvironment() {
  // It is never destroyed, since threads and destructors may connect during exit.
  static const Environment* const environment = [] {
    const std::shared_ptr<HostSource> host = LiveHostSource(MakeVerbsAccess);
    return new Environment{
        .host = host, .channels = KernelChannelSource(host), .provider = IbverbsProvider()};
  }();
  return *environment;
}

}  // namespace portcap
