#include "portcap/addr/linux/live_host.h"

#include "portcap/addr/linux/host_monitor.h"
#include "portcap/addr/linux/read_system.h"

namespace portcap {
namespace {

// The links of these ports on that host, and their addresses: all of a network that ports follow.
auto Fingerprint(const PortTable& table, const Host& host) {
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
  VerbsMaker verbs = nullptr;
  Duration timeout{};
};

class LiveSubscription final : public HostSubscription {
 public:
  LiveSubscription(Notifier notifier, LiveSettings settings)
      : notifier_(std::move(notifier)), settings_(settings) {}

  int fd() const override { return notifier_.fd(); }
  Notices Drain() override { return notifier_.Drain(); }
  bool PollDevices() override { return notifier_.CheckDevices(); }
  bool poll_due() const override { return notifier_.holds_devices(); }

  // Reading ports reaches their firmware, so routes and containers may come and go without it.
  Result<Reading> Read(const Host* before, const Notices& notices) override {
    const auto host = std::make_shared<Host>(PORTCAP_TRY(ReadSystem()));
    const bool settling = before != nullptr &&
                          Fingerprint(before->table, *before) != Fingerprint(before->table, *host);
    // What was under way before listening began may yet arrive unannounced.
    bool began = before == nullptr;
    if (began || notices.ports || settling) {
      const VerbsAccess verbs = VerbsFrom(settings_.verbs);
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
    host->table = PORTCAP_TRY(
        ReadLiveTable(host->links, VerbsFrom(settings_.verbs).prober, settings_.timeout));
    return host;
  }

  Result<std::unique_ptr<HostSubscription>> Subscribe() const override {
    return std::make_unique<LiveSubscription>(PORTCAP_TRY(Notifier::Open()), settings_);
  }

 private:
  const LiveSettings settings_;
};

}  // namespace

std::unique_ptr<HostSource> LiveHostSource(VerbsMaker verbs, Duration device_timeout) {
  return MonitoredHostSource(std::make_shared<Live>(LiveSettings{verbs, device_timeout}));
}

}  // namespace portcap
