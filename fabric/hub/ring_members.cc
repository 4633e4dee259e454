#include "portcap/fabric/hub/ring_members.h"

#include <utility>

namespace portcap::fabric::hub {

using link::MemberId;

// Going round keeps a place unused for as long as may be, in case its last holder still runs.
std::optional<RingMembers::Place> RingMembers::Add(Owner& owner) {
  if (!memory_ || members_.size() == link::kMaxMembers) return std::nullopt;
  MemberId id = 0;
  do {
    id = static_cast<MemberId>(next_++ % link::kMaxMembers);
  } while (members_.contains(id));
  members_[id] = {.owner = &owner};
  return Place{id, memory_->control(id).lease};
}

void RingMembers::Open(MemberId member, const DataPlane::PacketSink& sink) {
  members_.at(member).sink = &sink;
  by_sink_[&sink] = member;
}

void RingMembers::Remove(MemberId member, TrafficCounter& traffic) {
  ++memory_->control(member).lease;
  memory_->doorbell(member).Wake();  // If it still runs, it must stop sleeping there.
  CountTraffic(member, traffic);
  Member& gone = members_.at(member);
  by_sink_.erase(gone.sink);
  gone = {.peers = std::move(gone.peers)};
  gone.peers.erase(member);
  for (const MemberId peer : std::set(gone.peers)) {
    Member& other = members_.at(peer);
    if (other.owner != nullptr) {
      other.owner->OnMemberGone(member);
    } else {
      other.peers.erase(member);
      gone.peers.erase(peer);
      FreeIfReleased(peer);
    }
  }
  FreeIfReleased(member);
}

void RingMembers::Release(MemberId member, MemberId gone) {
  const auto found = members_.find(gone);
  if (found == members_.end() || found->second.owner != nullptr) return;
  if (members_.at(member).peers.erase(gone) == 0) return;
  found->second.peers.erase(member);
  FreeIfReleased(gone);
}

void RingMembers::FreeIfReleased(MemberId gone) {
  if (members_.at(gone).peers.empty() && memory_->Clear(gone)) members_.erase(gone);
}

void RingMembers::Answer(MemberId sender, const Found& found) {
  link::Control& control = memory_->control(sender);
  const auto* direct = std::get_if<DataPlane::DirectRoute>(&found);
  control.route =
      direct != nullptr ? RingFor(sender, *direct) : link::Route{std::get<link::Route::Way>(found)};
  control.route.epoch = control.epoch;
  ++control.answers;
  link::FutexWake(control.answers);
}

link::Route RingMembers::RingFor(MemberId sender, const DataPlane::DirectRoute& direct) {
  const auto receiver = by_sink_.find(direct.receiver);
  Member& from = members_.at(sender);
  if (receiver == by_sink_.end() || from.flows.size() == link::Segment::kCounters) return {};
  Member& to = members_.at(receiver->second);
  from.peers.insert(receiver->second);
  to.peers.insert(sender);
  const auto [counter, is_new] = from.counters.try_emplace(
      {direct.from.fabric_port, direct.to.fabric_port, direct.from.job == direct.to.job},
      from.flows.size());
  if (is_new) from.flows.push_back({direct.from, direct.to});
  return {.way = link::Route::Way::kRing,
          .receiver = receiver->second,
          .counter = counter->second,
          .fence = to.owner->messages_sent(),
          .address = link::Address::Of(direct.arrival)};
}

void RingMembers::CountTraffic(TrafficCounter& traffic) {
  for (const auto& [id, member] : members_) CountTraffic(id, traffic);
}

void RingMembers::CountTraffic(MemberId member, TrafficCounter& traffic) {
  const link::Counter* counter = memory_->segment(member).counters.data();
  for (Flow& flow : members_.at(member).flows) {
    const std::uint64_t packets = counter->packets - flow.packets;
    const std::uint64_t bytes = counter++->bytes - flow.bytes;
    flow.packets += packets;
    flow.bytes += bytes;
    if (packets > 0 || bytes > 0) traffic.CountPackets(flow.from, flow.to, packets, bytes);
  }
}

}  // namespace portcap::fabric::hub
