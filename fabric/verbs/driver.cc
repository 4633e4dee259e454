#include "portcap/fabric/verbs/driver.h"

#include <algorithm>
#include <map>
#include <string_view>

#include "portcap/fabric/verbs/calls.h"
#include "portcap/fabric/verbs/qp_handle.h"
#include "portcap/provider/interfaces.h"

namespace portcap::fabric::verbs {
namespace {

// Null if it is not present.
std::shared_ptr<ibv_device> FindDevice(void* driver, std::string_view name) {
  for (const auto& device : static_cast<Driver*>(driver)->Devices()) {
    if (name == device->name) return device;
  }
  return nullptr;
}

ibv_context* OpenByName(void* driver, const char* name) {
  const std::shared_ptr<ibv_device> device = FindDevice(driver, name);
  return device != nullptr ? OpenDevice(device.get()) : Null(ENODEV);
}

constexpr BaseVerbs kBaseVerbs{.open_device = OpenByName,
                               .close_device = CloseDevice,
                               .query_device = QueryDevice,
                               .query_port = QueryPort,
                               .get_async_event = GetAsyncEvent,
                               .ack_async_event = AckAsyncEvent,
                               .alloc_pd = AllocPd,
                               .dealloc_pd = DeallocPd,
                               .reg_mr = RegMr,
                               .dereg_mr = DeregMr,
                               .create_comp_channel = CreateCompChannel,
                               .destroy_comp_channel = DestroyCompChannel,
                               .create_cq = CreateCq,
                               .destroy_cq = DestroyCq,
                               .get_cq_event = GetCqEvent,
                               .ack_cq_events = AckCqEvents,
                               .create_qp = CreateQp,
                               .modify_qp = ModifyQp,
                               .query_qp = QueryQp,
                               .destroy_qp = DestroyQp,
                               .attach_mcast = AttachMcast,
                               .detach_mcast = DetachMcast,
                               .create_srq = CreateSrq,
                               .modify_srq = ModifySrq,
                               .query_srq = QuerySrq,
                               .destroy_srq = DestroySrq,
                               .create_ah = CreateAh,
                               .destroy_ah = DestroyAh};

constexpr EceVerbs kEceVerbs{.query_ece = QueryEce, .set_ece = SetEce};

constexpr XrcVerbs kXrcVerbs{.open_xrcd = OpenXrcd,
                             .close_xrcd = CloseXrcd,
                             .create_srq_ex = CreateSrqEx,
                             .get_srq_num = GetSrqNum,
                             .create_qp_ex = CreateQpEx,
                             .open_qp = OpenQp};

bool HasXrc(void* driver, const PortName& name) {
  const std::shared_ptr<ibv_device> device = FindDevice(driver, name.device);
  if (device == nullptr) return false;
  const Adapter& adapter = Adapter::Of(device.get());
  const Lock lock = adapter.engine.Enter();
  const Port* port = adapter.FindPort(static_cast<std::uint32_t>(name.number));
  return port != nullptr && adapter.OffersXrc(*port);
}

const void* QueryInterface(void* driver, const InterfaceGuid* guid, const PortName* port) {
  if (*guid == BaseVerbs::kGuid) return &kBaseVerbs;
  if (*guid == EceVerbs::kGuid) return &kEceVerbs;
  return *guid == XrcVerbs::kGuid && HasXrc(driver, *port) ? &kXrcVerbs : nullptr;
}

}  // namespace

// Keeps one adapter for each device that the host has, and hands each what the fabric sends it.
class Driver::Adapters final : public Uplink::Listener, private Engine::Qps {
 public:
  Adapters(std::shared_ptr<Uplink> uplink, std::weak_ptr<Driver> driver, const UnmapLog* unmap_log)
      : engine_(std::move(uplink), *this, unmap_log), driver_(std::move(driver)) {}
  ~Adapters() override {
    engine_.uplink().SetListener(nullptr);
    engine_.Stop();
  }

  Engine& engine() { return engine_; }

  void Start() {
    engine_.uplink().SetListener(this);
    const Lock lock = engine_.Enter();
    Follow(*engine_.uplink().host());
  }

  std::vector<std::shared_ptr<ibv_device>> Present() {
    const Lock lock = engine_.Enter();
    std::vector<std::shared_ptr<ibv_device>> devices;
    devices.reserve(by_index_.size());
    for (const auto& [index, adapter] : by_index_) devices.push_back(adapter);
    return devices;
  }

  void OnPacket(Packet packet) override {
    const Lock lock = engine_.Enter();
    engine_.OnUplinkPacket();
    Qp* qp = Find(packet.local);
    if (qp == nullptr) return;
    qp->OnPacket(packet);
    qp->ReturnCredit(packet);
  }

  void OnQpEvent(QpName name, const QpEvent& event) override {
    const Lock lock = engine_.Enter();
    if (Qp* qp = Find(name)) return qp->OnEvent(event);
    // It may be being made.
    if (std::holds_alternative<Probed>(event)) engine_.uplink().Report(name, ProbeAnswer{});
  }

  void OnHostChanged(const Host& /*before*/, const Host& now) override {
    const Lock lock = engine_.Enter();
    Follow(now);
  }

  void OnHubMessages(std::uint32_t count) override {
    const Lock lock = engine_.Enter();
    if (link::Rings* rings = engine_.rings()) rings->ReceiveAfter(count);
  }

  void OnMemberGone(link::MemberId member) override {
    const Lock lock = engine_.Enter();
    if (link::Rings* rings = engine_.rings()) rings->Forget(member);
  }

 private:
  void OnRingPacket(const Packet& packet) override {
    if (Qp* qp = Find(packet.local)) qp->OnPacket(packet);
  }

  void OnRoom(QpName name) override {
    if (Qp* qp = Find(name)) qp->Advance();
  }

  Timer After(Duration delay, TimerQueue::Work work) override {
    return engine_.After(delay, std::move(work));
  }

  void ReleasePosts(QpName name) override {
    if (Qp* qp = Find(name)) qp->ReleasePosts();
  }

  Qp* Find(QpName name) {
    const auto adapter = by_index_.find(name.device);
    if (adapter == by_index_.end()) return nullptr;
    const auto qp = adapter->second->qps.find(name.number);
    return qp == adapter->second->qps.end() ? nullptr : qp->second;
  }

  void Follow(const Host& host) {
    std::map<int, std::vector<Port>> devices;
    for (const Port& port : host.table.ports) {
      if (port.device.index) devices[*port.device.index].push_back(port);
    }
    for (const auto& [index, adapter] : by_index_) {
      if (!devices.contains(index)) adapter->Remove();
    }
    std::erase_if(by_index_, [](const auto& entry) { return !entry.second->present; });
    for (auto& [index, ports] : devices) {
      std::shared_ptr<Adapter>& adapter = by_index_[index];
      if (!adapter) adapter = std::make_shared<Adapter>(engine_, driver_, ports);
      adapter->Update(ports);
    }
  }

  Engine engine_;
  const std::weak_ptr<Driver> driver_;
  std::map<int, std::shared_ptr<Adapter>> by_index_;
};

std::shared_ptr<Driver> Driver::Make(std::shared_ptr<Uplink> uplink, const UnmapLog* unmap_log) {
  std::shared_ptr<Driver> driver(new Driver);
  driver->adapters_ = std::make_unique<Adapters>(std::move(uplink), driver, unmap_log);
  return driver;
}

Result<std::shared_ptr<Driver>> Driver::Start(std::shared_ptr<Uplink> uplink,
                                              const UnmapLog* unmap_log) {
  const NoCancel no_cancel;
  std::shared_ptr<Driver> driver = Make(std::move(uplink), unmap_log);
  PORTCAP_TRY(driver->adapters_->engine().KeepRealTime());
  driver->adapters_->Start();
  return driver;
}

std::shared_ptr<Driver> Driver::StartStepped(std::shared_ptr<Uplink> uplink,
                                             TimerQueue& timer_queue, std::uint64_t seed) {
  std::shared_ptr<Driver> driver = Make(std::move(uplink), nullptr);
  driver->adapters_->engine().Follow(timer_queue, seed);
  driver->adapters_->Start();
  return driver;
}

Driver::~Driver() = default;

std::vector<std::shared_ptr<ibv_device>> Driver::Devices() { return adapters_->Present(); }

void Driver::SendAllPosts() { adapters_->engine().SendAllPosts(); }

void Driver::BeforeExit() { adapters_->engine().BeforeExit(); }

const BaseVerbs* Driver::VerbsOf(const ibv_context& context) {
  return context.ops.post_send == PostSend ? &kBaseVerbs : nullptr;
}

Provider Driver::provider() { return {.self = this, .query_interface = QueryInterface}; }

}  // namespace portcap::fabric::verbs
