#include "portcap/fabric/host/isolation.h"

#include <linux/netlink.h>
#include <sched.h>
#include <unistd.h>

#include <cerrno>

#include "portcap/base/thread/quiet_thread.h"
#include "portcap/fabric/host/mounts.h"

namespace portcap::fabric::host {
namespace {

// Runs `work` on a thread that has new namespaces of those kinds.
template <typename Work>
std::invoke_result_t<Work> InNewNamespaces(int kinds, Work work) {
  std::optional<std::invoke_result_t<Work>> outcome;
  PORTCAP_TRY(StartQuietThread([&] {
    if (unshare(kinds) == 0) {
      outcome.emplace(work());
    } else {
      outcome.emplace(SystemError("make a network namespace", errno));
    }
  })).join();
  return *std::move(outcome);
}

}  // namespace

Result<Isolation> Isolation::Create(const Description& description) {
  return InNewNamespaces(CLONE_NEWNET, [&]() -> Result<Isolation> {
    Switch network_switch = PORTCAP_TRY(Switch::Create(description));
    return Isolation(description, std::move(network_switch), PORTCAP_TRY(NeighbourTap::Open()));
  });
}

Result<Namespaces> Isolation::Build(std::size_t host, const std::filesystem::path& sysroot,
                                    const std::filesystem::path& names, const OnWarning& warn) {
  const Host& described = description_->hosts[host].host;
  return InNewNamespaces(CLONE_NEWNET | CLONE_NEWNS | CLONE_NEWUTS, [&]() -> Result<Namespaces> {
    const std::string& name = *described.name;
    if (sethostname(name.data(), name.size()) != 0) return SystemError("set a host name", errno);
    PORTCAP_TRY(MountHostFiles(sysroot, names));
    Namespaces namespaces = PORTCAP_TRY(Namespaces::Open());

    QuietenNetwork();
    Netlink rtnetlink = PORTCAP_TRY(Netlink::Open(NETLINK_ROUTE));
    const Host fitted = PORTCAP_TRY(FitAmongExistingLinks(rtnetlink, described));
    PORTCAP_TRY(switch_.Plug(host, fitted, namespaces.network()));
    PORTCAP_TRY(ConfigureNetwork(rtnetlink, fitted, warn));
    return namespaces;
  });
}

}  // namespace portcap::fabric::host
