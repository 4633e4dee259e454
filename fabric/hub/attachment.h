#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "portcap/addr/host_source.h"
#include "portcap/base/fd.h"
#include "portcap/fabric/description.h"
#include "portcap/fabric/uplink.h"
#include "portcap/ucma/channel.h"

namespace portcap::fabric {

Result<Fd> ConnectToHub(const std::filesystem::path& socket);

// One process on one host of a hub's fabric. Thread-safe, with a thread of its own that blocks all
// signals. What it hands out keeps it alive. If the hub goes, each id gets DEVICE_REMOVAL.
class Attachment : public std::enable_shared_from_this<Attachment> {
 public:
  // An empty name means the first host.
  static Result<std::shared_ptr<Attachment>> Open(Fd socket, std::string_view host);

  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  ~Attachment();  // Waits until the hub has taken all that was sent.

  // A channel's ready_fd starts out blocking, and works whatever its flags are made. A command that
  // succeeds fills all the room that its header states, with zeros where it has nothing to say.
  std::shared_ptr<ChannelSource> channels();
  std::shared_ptr<HostSource> host_source();
  std::shared_ptr<Uplink> uplink();

  // In a forked child, which has no thread: lets go of the socket, so that the hub sees the parent
  // end. Safe in an atfork handler. From then on every call here fails at once with EACCES.
  void Disown();

 private:
  class State;

  explicit Attachment(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;  // The thread shares it.
};

// Each has taken effect when it returns. Neither counts as attaching.
Result<void> ApplyThroughHub(Fd socket, const Change& change);
Result<void> SetFaultsThroughHub(Fd socket, std::string_view wire, const Faults& faults);

}  // namespace portcap::fabric
