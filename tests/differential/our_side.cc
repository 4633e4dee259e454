#include "portcap/base/testing.h"
#include "portcap/fabric/fabric.h"
#include "portcap/tests/differential/side.h"

namespace portcap::differential {
namespace {

using fabric::Change;
using fabric::Fabric;

constexpr char kHost[] = "guest";

Fabric Start(const Rig& rig, std::uint64_t seed) {
  fabric::HostDescription guest{.host = rig.host()};
  guest.host.name = kHost;
  guest.settings.devices[rig.port().device.name] = rig.column().settings;
  return Must(Fabric::Start({.hosts = {std::move(guest)}, .seed = seed}, Fabric::Pace::kStepped));
}

class Ours final : public Side {
 public:
  Ours(const Rig& rig, std::uint64_t seed)
      : port_(rig.port().Name()), device_(rig.port().device.name), fabric_(Start(rig, seed)) {}

  ~Ours() override {
    fabric_.Settle();
    EXPECT_TRUE(fabric_.TakeCensus() == Fabric::Census{}) << "the fabric still holds something";
  }

  std::unique_ptr<Channel> Open() override { return Must(channels_->Open()); }

  std::shared_ptr<const std::uint32_t> CreateQp() override {
    const std::shared_ptr<fabric::Qp> qp = Must(fabric_.CreateQp(kHost, port_));
    const auto both = std::make_shared<std::pair<std::uint32_t, decltype(qp)>>(qp->number(), qp);
    return {both, &both->first};
  }

  void Settle() override { fabric_.Advance({}); }

  Duration Pass(Duration span) override {
    fabric_.Advance(span);
    return {};
  }

  void SetPlugged(bool plugged) override {
    Apply(plugged ? Change::Kind::kRestoreDevice : Change::Kind::kRemoveDevice, device_);
  }
  void SetPortUp(bool up) override {
    Apply(up ? Change::Kind::kPortUp : Change::Kind::kPortDown, port_);
  }
  void FailOver() override { Apply(Change::Kind::kFailOver, "e0"); }

  std::optional<int> device_index() const override {
    const std::shared_ptr<const Host> host = Must(host_->Current());
    const Port* port = FindPort(host->table, port_);
    return port != nullptr ? port->device.index : std::nullopt;
  }

 private:
  void Apply(Change::Kind kind, const std::string& target) {
    Must(fabric_.Apply({kind, kHost, target}));
  }

  const std::string port_;
  const std::string device_;
  Fabric fabric_;
  const std::shared_ptr<ChannelSource> channels_ = Must(fabric_.ChannelsOf(kHost, true));
  const std::shared_ptr<HostSource> host_ = Must(fabric_.SourceOf(kHost));
};

}  // namespace

std::unique_ptr<Side> OurSide(const Rig& rig, std::uint64_t seed) {
  return std::make_unique<Ours>(rig, seed);
}

}  // namespace portcap::differential
