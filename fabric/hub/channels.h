#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "portcap/fabric/hub/hub_client.h"
#include "portcap/fabric/hub/id_ledger.h"
#include "portcap/ucma/channel.h"

namespace portcap::fabric::hub {

// Every channel that Channels opens is of this kind.
class BlockingChannel : public Channel {
 public:
  // Sleeps until an event may be queued, as a read of Linux's device does: it is a cancellation
  // point, and a signal ends it only if the handler that ran lacks SA_RESTART. Gives 0 or EINTR.
  virtual int Wait() = 0;
};

// A process's ucma channels, whose sessions are in the hub. Thread-safe.
class Channels final : public ChannelSource {
 public:
  explicit Channels(HubClient& line) : hub_(line) {}

  // Before Open. Each channel keeps `owner` alive, which must keep this alive.
  void SetOwner(std::weak_ptr<void> owner) { owner_ = std::move(owner); }

  Result<std::unique_ptr<Channel>> Open() override;

  // From the reader thread.
  void OnReadiness(Readiness readiness);
  void OnEnd();

 private:
  class Remote;

  int Execute(Remote& channel, ByteView request, std::span<std::byte> reply);
  void Close(const Remote& channel);
  Result<std::uint32_t> TakeHandle();

  HubClient& hub_;
  std::weak_ptr<void> owner_;

  std::mutex mutex_;                       // Never held while waiting for the hub.
  std::map<std::uint32_t, Remote*> open_;  // Guarded by mutex_, like all below. By handle.
  IdLedger ledger_;
  std::optional<std::uint32_t> spare_;  // Closed here, but still open and empty in the hub.
  bool ended_ = false;
};

}  // namespace portcap::fabric::hub
