#pragma once

#include <rdma/rdma_user_cm.h>

#include <cerrno>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "portcap/ucma/channel.h"

namespace portcap {

// What a made-up CM answers, and what it was asked. Read and change it only between commands.
struct Script {
  std::map<std::uint32_t, int> errors;     // By command. One that has none succeeds.
  std::map<std::uint32_t, Bytes> replies;  // By command. A short one leaves the rest as it was.
  std::deque<rdma_ucm_event_resp> events;
  std::vector<Bytes> requests;
  std::mutex mutex;

  template <Plain Reply>
  void Answer(std::uint32_t command, const Reply& reply, std::size_t size = sizeof(Reply)) {
    replies[command].assign(BytesOf(reply).begin(),
                            BytesOf(reply).begin() + static_cast<std::ptrdiff_t>(size));
  }

  // The body of each request for this command.
  template <Plain Command>
  std::vector<Command> Asked(std::uint32_t command) const {
    std::vector<Command> found;
    for (const ByteView request : requests) {
      if (Load<rdma_ucm_cmd_hdr>(request).cmd != command) continue;
      found.push_back(Load<Command>(request.subspan(sizeof(rdma_ucm_cmd_hdr))));
    }
    return found;
  }
};

// For tests. It never becomes readable, so queue events before waiting for them.
class ScriptedChannel final : public Channel {
 public:
  explicit ScriptedChannel(std::shared_ptr<Script> script, std::uint32_t handle = 0)
      : script_(std::move(script)), handle_(handle) {}

  int Execute(ByteView request, std::span<std::byte> reply) override {
    const std::lock_guard lock(script_->mutex);
    script_->requests.emplace_back(request.begin(), request.end());
    const std::uint32_t command = Load<rdma_ucm_cmd_hdr>(request).cmd;
    if (const int os_error = script_->errors[command]) return os_error;
    if (command == RDMA_USER_CM_CMD_GET_EVENT) {
      if (script_->events.empty()) return EAGAIN;
      script_->Answer(command, script_->events.front());
      script_->events.pop_front();
    }
    const Bytes& answer = script_->replies[command];
    if (answer.size() > reply.size()) return ENOSPC;
    std::ranges::copy(answer, reply.begin());
    return 0;
  }

  int ready_fd() const override { return -1; }
  std::uint32_t handle() const override { return handle_; }

 private:
  const std::shared_ptr<Script> script_;
  const std::uint32_t handle_;
};

}  // namespace portcap
