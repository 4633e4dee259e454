#pragma once

#include "portcap/consumer/events/group_member.h"

namespace portcap {

class ConnectionState;

// A connection's place in its poll group, from when it has a QP. It must not outlive that.
class ConnectionMember final : public GroupMember {
 public:
  static Result<std::unique_ptr<GroupMember>> Join(std::shared_ptr<GroupState> group,
                                                   std::uint64_t tag, ConnectionState& connection);

  ConnectionMember(std::shared_ptr<GroupState> group, std::uint64_t tag,
                   ConnectionState& connection)
      : GroupMember(std::move(group), tag), connection_(connection) {}
  ~ConnectionMember() override;

 private:
  std::size_t Report(std::span<GroupEvent> events, bool woken) override;
  void OnCompletion(ibv_wc& completion) override;
  void OnCqFailure(int os_error) override;

  ConnectionState& connection_;
  bool reported_end_ = false;
};

}  // namespace portcap
