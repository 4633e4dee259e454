#include "portcap/addr/host_source.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdlib>

#include "portcap/addr/host_monitor.h"
#include "portcap/addr/read_system.h"
#include "portcap/addr/simulated.h"
#include "portcap/addr/snapshot.h"
#include "portcap/base/descriptors.h"
#include "portcap/base/file.h"
#include "portcap/capabilities/read_links.h"

namespace portcap {
namespace {

// The links of these ports on that host, and their addresses: all of a network that ports follow.
auto Footing(const PortTable& table, const Host& host) {
  std::pair<std::vector<Link>, std::vector<LocalAddress>> footing;
  auto& [links, addresses] = footing;
  for (Port port : table.ports) {
    AttachNetdevs(port, host.links);
    for (const std::string& name : port.netdevs) {
      if (const Link* link = FindLink(host.links, name)) links.push_back(*link);
    }
  }
  if (!host.ip) return footing;
  for (const LocalAddress& address : host.ip->addresses) {
    if (FindLink(links, address.link) != nullptr) addresses.push_back(address);
  }
  return footing;
}

struct LiveSettings {
  VerbsAccess (*make_verbs)() = nullptr;
  Duration timeout{};

  VerbsAccess Verbs() const { return make_verbs != nullptr ? make_verbs() : VerbsAccess{}; }
};

class LiveSubscription final : public HostSubscription {
 public:
  LiveSubscription(Notifier notifier, LiveSettings settings)
      : notifier_(std::move(notifier)), settings_(settings) {}

  int fd() const override { return notifier_.fd(); }
  Notices Drain() override { return notifier_.Drain(); }
  bool misses_some() const override { return true; }
  bool Glance() override { return notifier_.CheckDevices(); }
  bool glance_owed() const override { return notifier_.holds_devices(); }

  // Reading ports reaches their firmware, so routes and containers may come and go without it.
  Result<Reading> Read(const Host* before, const Notices& notices) override {
    const auto host = std::make_shared<Host>(PORTCAP_TRY(ReadSystem()));
    const bool settling =
        before != nullptr && Footing(before->table, *before) != Footing(before->table, *host);
    // What was under way before listening began may yet arrive unannounced.
    bool began = before == nullptr;
    if (began || notices.ports || settling) {
      const VerbsAccess verbs = settings_.Verbs();
      host->table = PORTCAP_TRY(ReadLiveTable(host->links, verbs.prober, settings_.timeout));
      began |= notifier_.Follow({host->table, host->links}, verbs, settings_.timeout);
    } else {
      host->table = before->table;
    }
    return Reading{
        .host = host, .settling = settling, .polled = began || !notifier_.hears_all() || !host->ip};
  }

 private:
  Notifier notifier_;
  const LiveSettings settings_;
};

class Live final : public HostReader {
 public:
  explicit Live(LiveSettings settings) : settings_(settings) {}

  Result<std::shared_ptr<const Host>> Read() const override {
    auto host = std::make_shared<Host>(PORTCAP_TRY(ReadSystem()));
    host->table =
        PORTCAP_TRY(ReadLiveTable(host->links, settings_.Verbs().prober, settings_.timeout));
    return host;
  }

  Result<std::unique_ptr<HostSubscription>> Subscribe() const override {
    return std::make_unique<LiveSubscription>(PORTCAP_TRY(Notifier::Open()), settings_);
  }

 private:
  const LiveSettings settings_;
};

Error ExplainNoFabric(Error error) {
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

Result<std::shared_ptr<const Host>> ReadSimulatedHost() {
  const Result<std::string> snapshot = ReadFile(kSimulatedHostPath);
  if (!snapshot) return ExplainNoFabric(snapshot.error());
  return std::make_shared<Host>(PORTCAP_TRY(ReadSnapshot(*snapshot, kSimulatedHostPath)));
}

class SimulatedSubscription final : public HostSubscription {
 public:
  explicit SimulatedSubscription(Fd changes) : changes_(std::move(changes)) {}

  int fd() const override { return changes_.get(); }
  void CatchUp() const override {
    const Fd done(open(kSimulatedCatchUpPath, O_RDONLY | O_CLOEXEC));
  }

  Notices Drain() override {
    Notices notices;
    std::array<char, NAME_MAX> text{};
    for (ssize_t size = 0; (size = read(fd(), text.data(), text.size())) > 0;) {
      notices.ports = true;
      if (text[0] == kChangeMark) continue;
      notices.reports.push_back({{text.begin() + 1, text.begin() + size}, text[0] == kPortUpMark});
    }
    return notices;
  }

  Result<Reading> Read(const Host* /*before*/, const Notices& /*notices*/) override {
    return Reading{PORTCAP_TRY(ReadSimulatedHost())};
  }

 private:
  const Fd changes_;
};

class Simulated final : public HostReader {
 public:
  Result<std::shared_ptr<const Host>> Read() const override { return ReadSimulatedHost(); }

  Result<std::unique_ptr<HostSubscription>> Subscribe() const override {
    Fd changes(open(kSimulatedChangesPath, O_RDONLY | O_CLOEXEC));
    if (!changes) return ExplainNoFabric(SystemError("watch the simulated host", errno));
    return std::make_unique<SimulatedSubscription>(std::move(changes));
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

std::unique_ptr<HostSource> LiveHostSource(VerbsAccess (*verbs)(), Duration device_timeout) {
  const char* sim = secure_getenv(kSimVariable);
  if (sim != nullptr && *sim != '\0') return MonitoredHostSource(std::make_shared<Simulated>());
  return MonitoredHostSource(std::make_shared<Live>(LiveSettings{verbs, device_timeout}));
}

std::unique_ptr<HostSource> FixedHostSource(Host host) {
  return std::make_unique<Fixed>(std::move(host));
}

Result<Host> ReadSysroot(const std::filesystem::path& root, Duration device_timeout) {
  PORTCAP_TRY(CheckSpareDescriptors("read " + root.native()));
  Host host{.links = ReadSysrootLinks(root, device_timeout)};
  host.table = PORTCAP_TRY(ReadSysrootTable(root, host.links, device_timeout));
  return host;
}

}  // namespace portcap
