#include "portcap/fabric/fabric.h"

#include "portcap/fabric/handles.h"
#include "portcap/fabric/runtime.h"
#include "portcap/fabric/validate.h"

namespace portcap::fabric {
namespace {

Result<std::size_t> PlaceOf(Runtime& runtime, std::string_view host) {
  return PlaceOfHost(runtime.TakeTurn()->description(), host);
}

}  // namespace

Result<Fabric> Fabric::Start(Description description, Pace pace, std::shared_ptr<Tap> tap) {
  PORTCAP_TRY(Validate(description));
  auto runtime = std::make_shared<Runtime>(std::move(description), std::move(tap));
  if (pace == Pace::kRealTime) PORTCAP_TRY(runtime->KeepRealTime());
  return Fabric(std::move(runtime));
}

Result<std::shared_ptr<ChannelSource>> Fabric::ChannelsOf(std::string_view host, bool privileged) {
  const std::size_t place = PORTCAP_TRY(PlaceOf(*runtime_, host));
  return MakeChannelSource(runtime_, place, privileged);
}

Result<std::shared_ptr<HostSource>> Fabric::SourceOf(std::string_view host) {
  const std::size_t place = PORTCAP_TRY(PlaceOf(*runtime_, host));
  return MakeHostSource(runtime_, place);
}

Result<std::unique_ptr<Qp>> Fabric::CreateQp(std::string_view host, std::string_view port) {
  const std::size_t place = PORTCAP_TRY(PlaceOf(*runtime_, host));
  return MakeQp(runtime_, place, port);
}

Result<Fabric::Seat> Fabric::SeatOn(std::string_view host, bool privileged) {
  const std::size_t place = PORTCAP_TRY(PlaceOf(*runtime_, host));
  const auto uplink = PORTCAP_TRY(DirectUplink::Start(runtime_, place));
  return Seat{MakeChannelSource(runtime_, place, privileged, uplink),
              MakeHostSource(runtime_, place, uplink), uplink};
}

void Fabric::RemoveDevices() { runtime_->TakeTurn()->RemoveDevices(); }

Result<void> Fabric::Apply(const Change& change) { return runtime_->TakeTurn()->Apply(change); }

Result<void> Fabric::SetFaults(std::string_view wire, const Faults& faults) {
  return runtime_->TakeTurn()->SetFaults(wire, faults);
}

void Fabric::Advance(Duration span) { runtime_->TakeTurn()->timeline().Advance(span); }

bool Fabric::Step(Duration within) {
  const Runtime::Turn core = runtime_->TakeTurn();
  const std::optional<Duration> wait = core->timeline().UntilNext();
  if (!wait || *wait > within) return false;
  core->timeline().Advance(*wait);
  return true;
}

void Fabric::Settle() {
  while (Step()) {
  }
}

Duration Fabric::now() const { return runtime_->TakeTurn()->timeline().now(); }

Census Fabric::TakeCensus() const { return runtime_->TakeTurn()->TakeCensus(); }

}  // namespace portcap::fabric
