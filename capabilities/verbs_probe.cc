#include "portcap/capabilities/verbs_probe.h"

#include <fcntl.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <memory>
#include <mutex>

#include "portcap/base/thread/fork.h"

namespace portcap {
namespace {

class DeviceList {
 public:
  // Lists on first use, which puts a hang in libibverbs under the reader's time limit too.
  ibv_device* Find(const std::string& name) {
    std::call_once(listed_, [&] { devices_.reset(ibv_get_device_list(nullptr)); });
    for (ibv_device** device = devices_.get(); device != nullptr && *device != nullptr; ++device) {
      if (name == ibv_get_device_name(*device)) return *device;
    }
    return nullptr;
  }

 private:
  std::once_flag listed_;
  std::unique_ptr<ibv_device*, void (*)(ibv_device**)> devices_{nullptr, ibv_free_device_list};
};

std::optional<int> MtuBytes(ibv_mtu mtu) {
  return mtu >= IBV_MTU_256 && mtu <= IBV_MTU_4096 ? std::optional(128 << mtu) : std::nullopt;
}

void FindGidSlots(ibv_context* context, std::size_t capacity, VerbsFacts& facts) {
  std::vector<ibv_gid_entry> entries(capacity);
  const ssize_t count = ibv_query_gid_table(context, entries.data(), entries.size(), 0);
  if (count < 0) return;
  for (auto& port : facts.ports) port.second.gid_slots.emplace();
  for (const ibv_gid_entry& entry : std::span(entries).first(static_cast<std::size_t>(count))) {
    const auto port = facts.ports.find(static_cast<int>(entry.port_num));
    if (port == facts.ports.end()) continue;
    port->second.gid_slots->push_back(static_cast<int>(entry.gid_index));
  }
}

Error CallFailed(const std::string& function, int os_error) {
  Error error = SystemError(function, os_error);
  error.cause = function + ": " + ErrnoText(os_error);
  return error;
}

using Context = std::unique_ptr<ibv_context, int (*)(ibv_context*)>;

Result<Context> Open(ibv_device* device) {
  if (device == nullptr) {
    return Error{.code = ErrorCode::kUnavailable,
                 .cause = "libibverbs has no provider for it; is ibverbs-providers installed?"};
  }
  Context context(ibv_open_device(device), ibv_close_device);
  if (const int error = errno; !context) return CallFailed("ibv_open_device", error);
  return context;
}

Result<VerbsFacts> Probe(ibv_device* device) {
  const Context context = PORTCAP_TRY(Open(device));
  ibv_device_attr limits{};
  if (const int error = ibv_query_device(context.get(), &limits)) {
    return CallFailed("ibv_query_device", error);
  }
  VerbsFacts facts{.read_depth = {.outgoing = limits.max_qp_init_rd_atom,
                                  .incoming = limits.max_qp_rd_atom,
                                  .incoming_per_device = limits.max_res_rd_atom}};
  std::size_t gid_capacity = 0;
  for (int number = 1; number <= limits.phys_port_cnt; ++number) {
    ibv_port_attr port{};
    if (ibv_query_port(context.get(), static_cast<std::uint8_t>(number), &port) != 0) continue;
    facts.ports[number] = {.mtu = MtuBytes(port.active_mtu),
                           .max_mtu = MtuBytes(port.max_mtu),
                           .grh_required = (port.flags & IBV_QPF_GRH_REQUIRED) != 0};
    gid_capacity += static_cast<std::size_t>(port.gid_tbl_len);
  }
  if (gid_capacity > 0) FindGidSlots(context.get(), gid_capacity, facts);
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

}  // namespace

// A child forked in the midst of either would keep the device open, or libibverbs locked, for good.
VerbsAccess MakeVerbsProbe() {
  const auto list = std::make_shared<DeviceList>();
  const auto probe = [list](const std::string& name) {
    const NoFork no_fork;
    return Probe(list->Find(name));
  };
  const auto listen = [list](const std::string& name) -> Result<std::unique_ptr<DeviceListener>> {
    const NoFork no_fork;
    return std::make_unique<AsyncEvents>(PORTCAP_TRY(Open(list->Find(name))));
  };
  return {probe, listen};
}

}  // namespace portcap
