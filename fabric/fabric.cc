#include "portcap/fabric/fabric.h"

#include "portcap/fabric/handles.h"
#include "portcap/fabric/network_runner.h"
#include "portcap/fabric/validate.h"

namespace portcap::fabric {
namespace {

Result<std::size_t> PlaceOf(NetworkRunner& runner, std::string_view host) {
  return PlaceOfHost(runner.TakeTurn()->description(), host);
}

}  // namespace

Result<Fabric> Fabric::Start(Description description, Pace pace, std::shared_ptr<Tap> tap) {
  PORTCAP_TRY(Validate(description));
  auto runner = std::make_shared<NetworkRunner>(std::move(description), std::move(tap));
  if (pace == Pace::kRealTime) PORTCAP_TRY(runner->KeepRealTime());
  return Fabric(std::move(runner));
}

Result<std::shared_ptr<ChannelSource>> Fabric::ChannelsOf(std::string_view host, bool privileged) {
  const std::size_t place = PORTCAP_TRY(PlaceOf(*runner_, host));
  return MakeChannelSource(runner_, place, privileged);
}

Result<std::shared_ptr<HostSource>> Fabric::SourceOf(std::string_view host) {
  const std::size_t place = PORTCAP_TRY(PlaceOf(*runner_, host));
  return MakeHostSource(runner_, place);
}

Result<std::unique_ptr<Qp>> Fabric::CreateQp(std::string_view host, std::string_view port) {
  const std::size_t place = PORTCAP_TRY(PlaceOf(*runner_, host));
  return MakeQp(runner_, place, port);
}

Result<Fabric::HostHandles> Fabric::HandlesOn(std::string_view host, bool privileged) {
  const std::size_t place = PORTCAP_TRY(PlaceOf(*runner_, host));
  const auto uplink = PORTCAP_TRY(DirectUplink::Start(runner_, place));
  return HostHandles{MakeChannelSource(runner_, place, privileged, uplink),
                     MakeHostSource(runner_, place, uplink), uplink};
}

void Fabric::RemoveDevices() { runner_->TakeTurn()->RemoveDevices(); }

Result<void> Fabric::Apply(const Change& change) { return runner_->TakeTurn()->Apply(change); }

Result<void> Fabric::SetFaults(std::string_view wire, const Faults& faults) {
  return runner_->TakeTurn()->SetFaults(wire, faults);
}

void Fabric::Advance(Duration span) { runner_->TakeTurn()->timer_queue().Advance(span); }

bool Fabric::Step(Duration within) {
  const NetworkRunner::Turn network = runner_->TakeTurn();
  const std::optional<Duration> wait = network->timer_queue().UntilNext();
  if (!wait || *wait > within) return false;
  network->timer_queue().Advance(*wait);
  return true;
}

void Fabric::Settle() {
  while (Step()) {
  }
}

Duration Fabric::now() const { return runner_->TakeTurn()->timer_queue().now(); }

Census Fabric::TakeCensus() const { return runner_->TakeTurn()->TakeCensus(); }

}  // namespace portcap::fabric
