#include "portcap/addr/host_source.h"

#include <linux/netlink.h>
#include <sys/utsname.h>

#include <cerrno>
#include <cstdlib>

#include "portcap/addr/read_ip_config.h"
#include "portcap/addr/simulated.h"
#include "portcap/addr/snapshot.h"
#include "portcap/base/file.h"
#include "portcap/capabilities/read_links.h"

namespace portcap {
namespace {

// The ports are worth showing even where a sandbox forbids rtnetlink, so this cannot fail.
void ReadNetwork(Host& host) {
  Result<Netlink> rtnetlink = Netlink::Open(NETLINK_ROUTE);
  if (!rtnetlink) return;
  Result<std::vector<Link>> links = ReadLiveLinks(*rtnetlink);
  if (!links) return;
  host.links = *std::move(links);
  if (Result<IpConfig> ip = ReadIpConfig(*rtnetlink)) host.ip = *std::move(ip);
}

class Live final : public HostSource {
 public:
  Live(std::function<VerbsProbe()> make_probe, Duration timeout)
      : make_probe_(std::move(make_probe)), timeout_(timeout) {}

  Result<std::shared_ptr<const Host>> Current() override {
    auto host = std::make_shared<Host>();
    if (utsname system{}; uname(&system) == 0) {
      host->name = system.nodename;
      host->kernel = system.release;
    }
    ReadNetwork(*host);
    const VerbsProbe probe = make_probe_ ? make_probe_() : nullptr;
    host->table = PORTCAP_TRY(ReadLiveTable(host->links, probe, timeout_));
    return host;
  }

 private:
  const std::function<VerbsProbe()> make_probe_;
  const Duration timeout_;
};

class Simulated final : public HostSource {
 public:
  Result<std::shared_ptr<const Host>> Current() override {
    const Result<std::string> snapshot = ReadFile(kSimulatedHostPath);
    if (snapshot) {
      return std::make_shared<Host>(PORTCAP_TRY(ReadSnapshot(*snapshot, kSimulatedHostPath)));
    }
    Error error = snapshot.error();
    error.code = ErrorCode::kUnavailable;
    if (error.os_error == ENOENT) {
      error.cause = "PORTCAP_SIM is set, but the library of `portcap sim` is not loaded";
      error.remedy = "keep LD_PRELOAD as `portcap sim` sets it, or unset PORTCAP_SIM";
    } else if (error.os_error == ENODEV) {
      error.cause = "cannot attach to the fabric of `portcap sim`";
      error.remedy = "check PORTCAP_HOST, and that `portcap sim` still runs";
    }
    return error;
  }
};

class Fixed final : public HostSource {
 public:
  explicit Fixed(Host host) : host_(std::make_shared<Host>(std::move(host))) {}

  Result<std::shared_ptr<const Host>> Current() override { return host_; }

 private:
  const std::shared_ptr<const Host> host_;
};

}  // namespace

std::unique_ptr<HostSource> LiveHostSource(std::function<VerbsProbe()> make_probe,
                                           Duration device_timeout) {
  const char* sim = secure_getenv(kSimVariable);
  if (sim != nullptr && *sim != '\0') return std::make_unique<Simulated>();
  return std::make_unique<Live>(std::move(make_probe), device_timeout);
}

std::unique_ptr<HostSource> FixedHostSource(Host host) {
  return std::make_unique<Fixed>(std::move(host));
}

Result<Host> ReadSysroot(const std::filesystem::path& root, Duration device_timeout) {
  Host host{.links = ReadSysrootLinks(root, device_timeout)};
  host.table = PORTCAP_TRY(ReadSysrootTable(root, host.links, device_timeout));
  return host;
}

}  // namespace portcap
