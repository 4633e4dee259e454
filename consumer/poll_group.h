#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <span>

#include "portcap/base/result.h"
#include "portcap/base/wait.h"
#include "portcap/consumer/environment.h"

namespace portcap {

class GroupState;

struct GroupEvent {
  enum class Kind {
    kCompletion,  // A request of a connection has succeeded or failed.
    kEnded,       // A connection has ended and given all its completions. PollCompletion gives the
                  // cause.
    kReady,       // It is worth calling a pending connection's Poll, or a listener's PollRequest.
  };

  Kind kind;
  std::uint64_t member;  // The tag with which it joined the group.
  ibv_wc completion;     // For kCompletion.
};

// Many connections that are polled as one. They share completion queues, one completion channel for
// each device, and one rdma_cm channel. Each keeps a protection domain of its own.
//
// A connection joins by `group` and `group_tag` in its options, and leaves when it is destroyed.
// Copies are the same group. Only one thread at a time may use a group and all its members.
class PollGroup {
 public:
  // Its members have to be of the same environment.
  static Result<PollGroup> Create(const Environment& environment = DefaultEnvironment());

  // There is no move, so every group is one that works.
  PollGroup(const PollGroup&) = default;
  PollGroup& operator=(const PollGroup&) = default;

  // Each gives how many events it has filled in. Await gives at least one, or fails.
  Result<std::size_t> Poll(std::span<GroupEvent> events);
  Result<std::size_t> Await(std::span<GroupEvent> events, const Wait& wait = kForever);

  // In an event loop, call Poll until it gives nothing; this is readable when it is worth calling
  // again. The members have no descriptors of their own.
  int fd();

 private:
  friend class GroupState;

  explicit PollGroup(std::shared_ptr<GroupState> state) : state_(std::move(state)) {}

  std::shared_ptr<GroupState> state_;
};

}  // namespace portcap
