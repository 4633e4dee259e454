#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "portcap/base/bytes.h"
#include "portcap/base/result.h"

namespace portcap {

// A command channel to a connection manager, speaking Linux's rdma_ucm ABI 4
// (<rdma/rdma_user_cm.h>). It holds no pointers, so it can cross a process boundary:
//
//   - `response` fields are ignored, and results go to `reply`;
//   - SET_OPTION's `optval` is ignored, and the value follows the command;
//   - MIGRATE_ID's `fd` is the handle() of the channel that the id leaves;
//   - GET_EVENT never waits, and gives EAGAIN when there is no event.
//
// Implementations are thread-safe. Closing a channel destroys its ids.
class Channel {
 public:
  virtual ~Channel() = default;

  // `request` is the header and the command. Returns 0 or an errno, as the kernel would.
  [[nodiscard]] virtual int Execute(ByteView request, std::span<std::byte> reply) = 0;

  struct Command {
    ByteView request;
    std::span<std::byte> reply;
  };
  struct Outcome {
    std::size_t done = 0;
    int os_error = 0;  // Of the one after. Linux tells only that of the first.
  };

  // Executes them in order, up to the first that fails. The kernel takes them in one system call.
  [[nodiscard]] virtual Outcome ExecuteSome(std::span<const Command> commands) {
    Outcome outcome;
    for (const auto& [request, reply] : commands) {
      outcome.os_error = Execute(request, reply);
      if (outcome.os_error != 0) break;
      ++outcome.done;
    }
    return outcome;
  }

  // Readable exactly while an event is queued. Only for polling.
  virtual int ready_fd() const = 0;

  virtual std::uint32_t handle() const = 0;
};

// One connection manager. All its channels share ids and port numbers. Thread-safe.
class ChannelSource {
 public:
  virtual ~ChannelSource() = default;
  virtual Result<std::unique_ptr<Channel>> Open() = 0;

  // Whether its ids drive real devices, and so the host's own network. A wrapper passes it on.
  virtual bool is_kernel() const { return false; }
};

}  // namespace portcap
