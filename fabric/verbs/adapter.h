#pragma once

#include <infiniband/verbs.h>
#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>
#include <vector>

#include "portcap/capabilities/drivers.h"
#include "portcap/fabric/verbs/engine.h"
#include "portcap/fabric/verbs/keys.h"

namespace portcap::fabric::verbs {

struct Context;
class Driver;
class Qp;
struct XrcDomain;

// One device, as this process knows it. Device lists and contexts keep it after its removal.
struct Adapter : ibv_device, std::enable_shared_from_this<Adapter>, NonCopyable {
  // `ports` are all of one device, in order, and there is at least one.
  Adapter(Engine& engine, std::weak_ptr<Driver> driver, std::vector<Port> ports);

  static Adapter& Of(ibv_device* device) { return *static_cast<Adapter*>(device); }

  // Null if there is none.
  const Port* FindPort(std::uint32_t number) const;

  bool OffersXrc(const Port& port) const;
  bool OffersXrc() const;
  ReadDepthLimits read_depths() const;

  // For handles and SRQ numbers.
  std::uint32_t NextNumber() { return ++last_number; }

  // These tell each context what has changed.
  void Update(std::vector<Port> now);
  void Remove();

  // These need no lock.
  Engine& engine;
  const std::weak_ptr<Driver> driver;
  const Device identity;
  const DriverTraits& traits = TraitsOf(identity);  // Of the driver that it imitates.
  const PortOptions options;
  const bool iwarp;  // Its QPs are connected by the iWARP CM, and follow iWARP's rules.

  std::vector<Port> ports;
  bool present = true;
  std::set<Context*> contexts;
  KeyTable keys{engine};
  std::unordered_map<std::uint32_t, Qp*> qps;
  std::map<std::pair<dev_t, ino_t>, std::weak_ptr<XrcDomain>> xrc_domains;  // By their file.
  std::uint32_t last_number = 0;
};

// Null for a slot that is empty or beyond the table.
const GidEntry* GidAt(const Port& port, std::uint32_t index);
const PkeyEntry* PkeyAt(const Port& port, std::uint32_t index);

// What a query of that slot gives: 0, ENODATA if it is empty, or EINVAL.
int CheckGidIndex(const Port& port, std::uint32_t index);

ibv_mtu ActiveMtu(const Port& port);

// The context's slots.
int QueryDeviceEx(ibv_context* context, const ibv_query_device_ex_input* input,
                  ibv_device_attr_ex* attributes, std::size_t size);
int QueryPortEx(ibv_context* context, std::uint8_t port, ibv_port_attr* attributes,
                std::size_t size);

}  // namespace portcap::fabric::verbs
