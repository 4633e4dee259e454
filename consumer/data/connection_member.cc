#include "portcap/consumer/data/connection_member.h"

#include "portcap/consumer/data/connection_state.h"
#include "portcap/consumer/events/group_state.h"

namespace portcap {

Result<std::unique_ptr<GroupMember>> ConnectionMember::Join(std::shared_ptr<GroupState> group,
                                                            std::uint64_t tag,
                                                            ConnectionState& connection) {
  std::unique_ptr<GroupMember> member =
      std::make_unique<ConnectionMember>(std::move(group), tag, connection);
  const QueuePair& queue_pair = connection.work->queue_pair();
  PORTCAP_TRY(member->group().Attach(queue_pair.cqs(), queue_pair.qp()->qp_num, *member));
  return member;
}

ConnectionMember::~ConnectionMember() {
  const QueuePair& queue_pair = connection_.work->queue_pair();
  group().Detach(*queue_pair.cqs(), queue_pair.qp()->qp_num);
}

void ConnectionMember::OnCompletion(ibv_wc& completion) {
  connection_.work->OnCompletion(completion);
}
void ConnectionMember::OnCqFailure(int os_error) { connection_.work->OnCqFailure(os_error); }

std::size_t ConnectionMember::Report(std::span<GroupEvent> events, bool woken) {
  if (!connection_.established() || reported_end_) return 0;
  connection_.AdvanceInGroup(woken);
  WorkTracker& work = *connection_.work;
  if (connection_.ended()) {
    std::ignore = Watch({});
    connection_.Drain();
    work.SynthesizeFlush();
  }
  std::size_t count = 0;
  while (count < events.size() && work.has_completion()) {
    events[count++] = {GroupEvent::Kind::kCompletion, tag(), work.TakeCompletion()};
  }
  if (count < events.size() && connection_.ended()) {
    events[count++] = {GroupEvent::Kind::kEnded, tag()};
    reported_end_ = true;
    std::ignore = connection_.CheckOpen();
  }
  return count;
}

}  // namespace portcap
