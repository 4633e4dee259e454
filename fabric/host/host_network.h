#pragma once

#include <functional>
#include <string_view>

#include "portcap/addr/host.h"
#include "portcap/base/netlink.h"

// What the kernel is told of a host's network, so that it can carry ordinary sockets. Each call is
// about the calling thread's network namespace.
namespace portcap::fabric::host {

// For what goes wrong without ending the run.
using OnWarning = std::function<void(const Error&)>;

// `name` is below /proc/sys/net. Some containers have that read-only.
bool SetNetworkSysctl(const std::string& name, std::string_view value);

Result<void> BringUp(Netlink& rtnetlink, int index);

// A host is built when it is first asked for, and so misses that first question. This has it
// repeated sooner than usual, for the usual 3 s.
void AskNeighboursOften(const std::string& link);

// For a new namespace, before it has links: no address or delay of the kernel's own making.
void QuietenNetwork();

// The host, with a new index for each link whose own is taken. Some kernels put tunnels in every
// namespace. Only links that are not there yet are left in it.
Result<Host> FitAmongExistingLinks(Netlink& rtnetlink, Host host);

// Once the links exist. A route or a rule that this kernel cannot have is only warned of.
Result<void> ConfigureNetwork(Netlink& rtnetlink, const Host& host, const OnWarning& warn);

}  // namespace portcap::fabric::host
