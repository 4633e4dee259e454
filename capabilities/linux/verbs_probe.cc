#include "portcap/capabilities/linux/verbs_probe.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <infiniband/verbs.h>

#include <bit>
#include <cerrno>
#include <memory>
#include <mutex>

#include "portcap/base/bytes.h"
#include "portcap/base/thread/fork.h"
#include "portcap/base/watchdog.h"
#include "portcap/capabilities/diff.h"
#include "portcap/capabilities/linux/load_providers.h"

namespace portcap {
namespace {

Error CallFailed(const std::string& function, int os_error) {
  Error error = SystemError(function, os_error);
  error.cause = function + ": " + ErrnoText(os_error);
  return error;
}

using Context = std::unique_ptr<ibv_context, int (*)(ibv_context*)>;

class DeviceList {
 public:
  explicit DeviceList(std::set<std::string> drivers_to_load = {})
      : drivers_to_load_(std::move(drivers_to_load)) {}

  void ListOnce() {
    std::call_once(listed_, [&] { List(); });
  }

  // Waits for the list, which puts a hang in libibverbs under the reader's time limit too.
  Result<Context> Open(const std::string& name) {
    ListOnce();
    if (failure_) return *failure_;
    const auto device = by_name_.find(name);
    if (device == by_name_.end()) {
      return Error{.code = ErrorCode::kUnsupported,
                   .cause = "libibverbs has no provider for it; is ibverbs-providers installed?"};
    }
    Context context(ibv_open_device(device->second), ibv_close_device);
    if (const int error = errno; !context) return CallFailed("ibv_open_device", error);
    return context;
  }

 private:
  void List() {
    LoadProviders(drivers_to_load_);
    int count = 0;
    devices_.reset(ibv_get_device_list(&count));
    if (const int error = errno; !devices_) {
      failure_ = CallFailed("ibv_get_device_list", error);
      return;
    }
    for (ibv_device* device : std::span(devices_.get(), static_cast<std::size_t>(count))) {
      by_name_.emplace(ibv_get_device_name(device), device);
    }
  }

  const std::set<std::string> drivers_to_load_;
  std::once_flag listed_;
  std::unique_ptr<ibv_device*, void (*)(ibv_device**)> devices_{nullptr, ibv_free_device_list};
  std::map<std::string, ibv_device*> by_name_;
  std::optional<Error> failure_;
};

std::optional<int> MtuBytes(ibv_mtu mtu) {
  return mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 ? std::optional(128 << mtu) : std::nullopt;
}

// Each code is one bit. NDR's is left to sysfs, since it also stands for all that are faster.
void FindRate(const ibv_port_attr& port, VerbsFacts::PortFacts& facts) {
  constexpr int kWidths[] = {1, 4, 8, 12, 2};
  constexpr std::pair<double, std::string_view> kSpeeds[] = {
      {2.5, "SDR"}, {5, "DDR"}, {10, "QDR"}, {10, "FDR10"}, {14, "FDR"}, {25, "EDR"}, {50, "HDR"}};
  if (!std::has_single_bit(port.active_width) || !std::has_single_bit(port.active_speed)) return;
  const auto width = static_cast<std::size_t>(std::countr_zero(port.active_width));
  const auto speed = static_cast<std::size_t>(std::countr_zero(port.active_speed));
  if (width >= std::size(kWidths) || speed >= std::size(kSpeeds)) return;
  facts.rate_gbps = kWidths[width] * kSpeeds[speed].first;
  facts.lanes = fmt::format("{}X {}", kWidths[width], kSpeeds[speed].second);
}

// The kernel clears as much room as it is offered, and refuses too little without saying so. Its
// request cannot offer 64 KiB.
std::optional<std::vector<ibv_gid_entry>> QueryGids(ibv_context* context) {
  constexpr std::size_t kRooms[] = {32, 0xffff / sizeof(ibv_gid_entry)};
  for (const std::size_t room : kRooms) {
    std::vector<ibv_gid_entry> entries(room);
    const ssize_t count = ibv_query_gid_table(context, entries.data(), entries.size(), 0);
    if (count < 0) continue;
    entries.resize(static_cast<std::size_t>(count));
    return entries;
  }
  return std::nullopt;
}

void FindGids(ibv_context* context, VerbsFacts& facts) {
  const std::optional<std::vector<ibv_gid_entry>> entries = QueryGids(context);
  if (!entries) return;
  for (auto& [number, port] : facts.ports) {
    std::vector<VerbsFacts::GidSlot>& gids = port.gids.emplace();
    for (const ibv_gid_entry& entry : *entries) {
      if (std::cmp_not_equal(entry.port_num, number)) continue;
      gids.push_back({.index = static_cast<int>(entry.gid_index),
                      .gid = Load<Gid>(BytesOf(entry.gid.raw)),
                      .type = entry.gid_type == IBV_GID_TYPE_ROCE_V2   ? GidType::kRoceV2
                              : entry.gid_type == IBV_GID_TYPE_ROCE_V1 ? GidType::kRoceV1
                                                                       : GidType::kIb,
                      .has_netdev = entry.ndev_ifindex != 0});
    }
  }
}

Result<VerbsFacts> Probe(const Context& context) {
  ibv_device_attr limits{};
  if (const int error = ibv_query_device(context.get(), &limits)) {
    return CallFailed("ibv_query_device", error);
  }
  VerbsFacts facts{.read_depth = {.outgoing = limits.max_qp_init_rd_atom,
                                  .incoming = limits.max_qp_rd_atom,
                                  .incoming_per_device = limits.max_res_rd_atom},
                   .shared_receive_queues = limits.max_srq > 0};
  for (int number = 1; number <= limits.phys_port_cnt; ++number) {
    ibv_port_attr port{};
    if (ibv_query_port(context.get(), static_cast<std::uint8_t>(number), &port) != 0) continue;
    facts.ports[number] = {.mtu = MtuBytes(port.active_mtu),
                           .max_mtu = MtuBytes(port.max_mtu),
                           .grh_required = (port.flags & IBV_QPF_GRH_REQUIRED) != 0,
                           .pkey_slots = port.pkey_tbl_len,
                           .gid_slots = port.gid_tbl_len};
    FindRate(port, facts.ports[number]);
  }
  FindGids(context.get(), facts);
  return facts;
}

class AsyncEvents final : public DeviceListener {
 public:
  explicit AsyncEvents(Context context) : context_(std::move(context)) {
    fcntl(context_->async_fd, F_SETFL, O_NONBLOCK);
  }

  int fd() const override { return context_->async_fd; }

  bool Drain(std::vector<PortReport>& reports) override {
    ibv_async_event event{};
    while (ibv_get_async_event(context_.get(), &event) == 0) {
      ibv_ack_async_event(&event);
      if (event.event_type == IBV_EVENT_DEVICE_FATAL) return false;
      const bool up = event.event_type == IBV_EVENT_PORT_ACTIVE;
      if (!up && event.event_type != IBV_EVENT_PORT_ERR) continue;
      const Port port{.device = {.name = ibv_get_device_name(context_->device)},
                      .number = event.element.port_num};
      reports.push_back({port.Name(), up});
    }
    return errno == EAGAIN;
  }

 private:
  const Context context_;
  // A child's copies would hold up the device's removal, and nobody there listens.
  const CloseOnFork commands_{context_->cmd_fd};
  const CloseOnFork events_{context_->async_fd};
};

// A child forked in the midst of a probe or of `listen` would keep the device open, or libibverbs
// locked, for good.
VerbsProbe MakeProbe(std::set<std::string> drivers_to_load) {
  const auto list = std::make_shared<DeviceList>(std::move(drivers_to_load));
  // Ahead of the readers, each of which would look slow waiting for it, and be given a thread.
  const auto list_ahead = [list] {
    const NoFork no_fork;
    list->ListOnce();
  };
  RunWithWatchdog({list_ahead}, std::chrono::seconds(1));
  return [list](const std::string& name) -> Result<VerbsFacts> {
    const NoFork no_fork;
    return Probe(PORTCAP_TRY(list->Open(name)));
  };
}

}  // namespace

VerbsAccess MakeVerbsAccess() {
  const auto list = std::make_shared<DeviceList>();
  const auto listen = [list](const std::string& name) -> Result<std::unique_ptr<DeviceListener>> {
    const NoFork no_fork;
    return std::make_unique<AsyncEvents>(PORTCAP_TRY(list->Open(name)));
  };
  return {[](const std::set<std::string>& /*drivers*/) { return MakeProbe({}); }, listen};
}

VerbsAccess MakeSoleVerbsAccess() { return {MakeProbe, MakeVerbsAccess().listen}; }

}  // namespace portcap
