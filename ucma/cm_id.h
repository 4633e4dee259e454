#pragma once

#include <rdma/ib_user_verbs.h>
#include <sys/socket.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "portcap/base/clock.h"
#include "portcap/ucma/channel.h"
#include "portcap/ucma/cm_event.h"

namespace portcap {

// The next event for any id on the channel; empty if none is queued.
Result<std::optional<CmEvent>> TakeEvent(Channel& channel);

// Hands on all that are queued, several to a system call.
Result<void> TakeEvents(Channel& channel, const std::function<void(CmEvent)>& deliver);

// The next event; empty once the deadline passes.
Result<std::optional<CmEvent>> AwaitEvent(Channel& channel, const Deadline& deadline);

// What an id is attached to.
struct CmBinding {
  std::optional<int> device_index;  // Empty before Linux 5.8, or without a device.
  std::uint64_t node_guid = 0;      // In host byte order.
  int port = 0;
  sockaddr_storage source{};
  sockaddr_storage destination{};
};

enum class PortSpace { kTcp, kUdp };

// An owned id, with one method for each command. A failure keeps the
// command's errno in `os_error`. Not thread-safe.
class CmId {
 public:
  static Result<CmId> Create(std::shared_ptr<Channel> channel, PortSpace space = PortSpace::kTcp);

  // Owns the id that a request brought. Destroying it unanswered rejects the peer.
  static CmId Adopt(std::shared_ptr<Channel> channel, const CmEvent& request);

  CmId(CmId&&) noexcept = default;
  CmId& operator=(CmId other) noexcept;
  ~CmId();

  Channel& channel() const { return *channel_; }
  std::uint32_t number() const { return id_; }  // As its events give it.
  Result<void> MigrateTo(std::shared_ptr<Channel> channel);

  Result<void> RestrictToFamily();
  Result<void> SetTypeOfService(std::uint8_t type);
  Result<void> SetAckTimeout(std::uint8_t time_code);
  Result<void> Bind(const sockaddr_storage& address);
  Result<void> Listen(int backlog);

  // Each of these is answered by an event.
  Result<void> ResolveAddress(const std::optional<sockaddr_storage>& source,
                              const sockaddr_storage& destination, const Deadline& deadline);
  Result<void> ResolveRoute(const Deadline& deadline);
  Result<void> Connect(const CmParameters& parameters);
  Result<void> Accept(const CmParameters& parameters);
  Result<void> Disconnect();
  Result<void> Join(const sockaddr_storage& group);  // It is left when the id goes.

  Result<void> Reject(ByteView private_data);

  // Answers CONNECT_RESPONSE, once the QP is ready.
  Result<void> Confirm();

  Result<CmBinding> QueryBinding() const;

  // The same with GIDs and the pkey, as AF_IB addresses.
  Result<CmBinding> QueryGids() const;

  // What to give ibv_modify_qp to reach an ibv_qp_state.
  Result<ib_uverbs_qp_attr> QueryQpAttributes(std::uint32_t state) const;

  // Two of those queries in one system call. The attributes for INIT are empty if they cannot be
  // had, and asking for them alone says why.
  Result<std::pair<CmBinding, std::optional<ib_uverbs_qp_attr>>> QueryBindingAndInit() const;
  Result<std::pair<ib_uverbs_qp_attr, ib_uverbs_qp_attr>> QueryRtrAndRts() const;

 private:
  CmId(std::shared_ptr<Channel> channel, std::uint32_t id)
      : channel_(std::move(channel)), id_(id) {}

  Result<void> SetOption(std::uint32_t name, ByteView value);
  Result<CmBinding> Query(std::uint32_t option) const;

  std::shared_ptr<Channel> channel_;  // Null once moved from.
  std::uint32_t id_;
};

}  // namespace portcap
