#include "portcap/addr/linux/read_system.h"

#include <linux/netlink.h>
#include <sys/utsname.h>

#include <cerrno>

#include "portcap/addr/linux/read_ip_config.h"
#include "portcap/base/descriptors.h"
#include "portcap/capabilities/linux/read_links.h"

namespace portcap {
namespace {

Result<void> ReadNetwork(Host& host, bool with_ip) {
  Netlink rtnetlink = PORTCAP_TRY(Netlink::Open(NETLINK_ROUTE));
  host.links = PORTCAP_TRY(ReadLiveLinks(rtnetlink));
  if (with_ip) host.ip = PORTCAP_TRY(ReadIpConfig(rtnetlink));
  return {};
}

Result<Host> Read(bool with_ip) {
  Host host;
  if (utsname system{}; uname(&system) == 0) {
    host.name = system.nodename;
    host.kernel = system.release;
  }
  const Result<void> read = ReadNetwork(host, with_ip);
  if (!read && (IsOutOfDescriptors(read.error()) || read.error().os_error == EAGAIN)) {
    return read.error();
  }
  return host;
}

}  // namespace

Result<Host> ReadSystem() { return Read(/*with_ip=*/true); }

Result<Host> ReadSystemLinks() { return Read(/*with_ip=*/false); }

Result<Host> ReadSysroot(const std::filesystem::path& root, Duration device_timeout) {
  PORTCAP_TRY(CheckSpareDescriptors("read " + root.native()));
  Host host{.links = ReadSysrootLinks(root, device_timeout)};
  host.table = PORTCAP_TRY(ReadSysrootTable(root, host.links, device_timeout));
  return host;
}

}  // namespace portcap
