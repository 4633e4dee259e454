#include "portcap/consumer/c/port_of.h"

#include <fmt/core.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <atomic>
#include <tuple>

#include "portcap/consumer/environment.h"

namespace portcap::c {
namespace {

// Whether they agree in all that FixedPort is asked for.
bool HaveSameFixedFacts(const Port& a, const Port& b) {
  const auto facts = [](const Port& port) {
    const Device& device = port.device;
    return std::tie(device.name, device.driver, device.read_depth, port.number, port.protocol,
                    port.caps);
  };
  return facts(a) == facts(b);
}

// Rows are never freed, so readers need no lock. A device that comes back takes over the rows of
// the one that it replaces, so their number does not grow. Linux does not reuse a device's index.
class KeptPorts {
 public:
  const Port* Find(int device, int number) const {
    const Row* row = first_;
    while (row != nullptr && (row->device != device || row->port.number != number)) row = row->next;
    return row == nullptr ? nullptr : &row->port;
  }

  void Add(int device, const Port& port) {
    for (Row* row = first_; row != nullptr; row = row->next) {
      if (!HaveSameFixedFacts(row->port, port)) continue;
      row->device = device;
      return;
    }
    auto* row = new Row{device, first_, port};
    while (!first_.compare_exchange_weak(row->next, row)) continue;
  }

 private:
  struct Row {
    std::atomic<int> device;
    Row* next;
    const Port port;
  };

  std::atomic<Row*> first_ = nullptr;
};

constinit KeptPorts kept;

bool IsSettled(const Port& port) {
  const auto known = [&](const Named<Cap>& cap) { return port.caps.Get(cap.first).has_value(); };
  return !port.inferred && port.device.read_depth && std::ranges::all_of(NamesOf(Cap{}), known);
}

}  // namespace

// A source answers from its copy only while a latch is held.
Result<std::shared_ptr<const Host>> CurrentHost() {
  HostSource& source = *DefaultEnvironment().host;
  const std::shared_ptr<const Latch> watching = PORTCAP_TRY(source.NextChange());
  return source.Current();
}

// By index where there is one, since a context keeps the name that its device had at the time.
Result<const Port*> PortOf(const Host& host, ibv_context* context, int number) {
  const int index = ibv_get_device_index(context->device);
  const std::string_view name = ibv_get_device_name(context->device);
  bool present = false;
  for (const Port& port : host.table.ports) {
    const Device& device = port.device;
    if (index >= 0 && device.index ? device.index != index : device.name != name) continue;
    if (port.number == number) return &port;
    present = true;
  }
  if (present) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = fmt::format("{} has no port {}", name, number),
                 .remedy = "ports are numbered from 1; list them with: portcap ports"};
  }
  return Error{.code = ErrorCode::kDeviceRemoved,
               .cause = fmt::format("{} has been removed, or cannot be read", name),
               .remedy = "close it, and open a device that `portcap ports` lists"};
}

Result<std::shared_ptr<const Port>> CurrentPort(ibv_context* context, int number) {
  const std::shared_ptr<const Host> host = PORTCAP_TRY(CurrentHost());
  return std::shared_ptr<const Port>(host, PORTCAP_TRY(PortOf(*host, context, number)));
}

Result<std::shared_ptr<const Port>> FixedPort(ibv_context* context, int number) {
  const int device = ibv_get_device_index(context->device);
  if (const Port* port = kept.Find(device, number)) {
    return std::shared_ptr<const Port>(std::shared_ptr<void>(), port);  // It needs no owner.
  }
  std::shared_ptr<const Port> port = PORTCAP_TRY(CurrentPort(context, number));
  if (port->device.index == device && IsSettled(*port)) kept.Add(device, *port);
  return port;
}

}  // namespace portcap::c
