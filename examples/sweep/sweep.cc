// Each time a local port comes up, lists which of the given addresses have a usable path.
//
//   sweep [--once] ADDRESS...
//
// With --once, it ends as soon as a sweep after a port-up finds a path to them all.

#include <iostream>
#include <span>
#include <string_view>

#include "portcap/addr/lookup.h"
#include "portcap/addr/port_events.h"
#include "portcap/addr/resolve.h"
#include "portcap/base/printable.h"
#include "portcap/consumer/environment.h"

namespace {

using namespace portcap;

Result<std::string> PortTo(const Host& host, std::string_view name) {
  const Address address = PORTCAP_TRY(LookUpAddress(name, host.links)).front();
  const Path path = PORTCAP_TRY(Resolve(host, address));
  if (path.obstacle) return *path.obstacle;
  return path.port.Name();
}

bool Sweep(const Host& host, std::span<char*> addresses) {
  bool all = true;
  for (const char* address : addresses) {
    const Result<std::string> port = PortTo(host, address);
    const std::string answer = port ? "through " + *port : "no path: " + port.error().cause;
    std::cout << "  " << Printable(address) << ": " << Printable(answer) << '\n';
    all = all && port;
  }
  std::cout.flush();
  return all;
}

Result<void> Run(std::span<char*> addresses, bool once) {
  // A RoCE port may get its GIDs a moment after it comes up, so those call for a sweep too.
  PortEvents events = PORTCAP_TRY(PortEvents::Open(
      DefaultEnvironment().host, {.types = {PortEventType::kPortUp, PortEventType::kGidAdded}}));
  std::cout << "at the start:\n";
  Sweep(*events.host(), addresses);
  while (true) {
    const PortEvent event = PORTCAP_TRY(events.Next(kForever));
    std::cout << NameOf(event.type) << ' ' << Printable(event.Name()) << ":\n";
    if (Sweep(*events.host(), addresses) && once) return {};
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const bool once = argc > 1 && std::string_view(argv[1]) == "--once";
  const std::span addresses(argv + (once ? 2 : 1), argv + argc);
  if (addresses.empty() || *addresses.front() == '-') {
    std::cerr << "usage: sweep [--once] ADDRESS...\n";
    return 2;
  }
  const Result<void> outcome = Run(addresses, once);
  if (!outcome)
    std::cerr << outcome.error().cause << "\nremedy: " << outcome.error().remedy << '\n';
  return outcome ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
