#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>

#include "portcap/consumer/messaging/chunk_queue.h"
#include "portcap/consumer/messaging/copy_server.h"
#include "portcap/consumer/messaging/frame_queue.h"
#include "portcap/consumer/messaging/liveness.h"
#include "portcap/consumer/messaging/outbox.h"
#include "portcap/consumer/messaging/region_table.h"
#include "portcap/consumer/messenger.h"

namespace portcap::messaging {

// For either end of a rail. The caller adds the hello and the group.
ConnectionOptions RailOptions(const MessengerOptions& options);

// One connection of a session. Destroying it stops its QP and voids its keys, which is the fence.
class Rail {
 public:
  struct Identity {
    std::uint32_t id;   // The same at both ends.
    std::uint64_t tag;  // In the poll group.
  };

  // The frames have been started on the connection. The last three must outlive the rail.
  Rail(Identity identity, Connection connection, std::unique_ptr<FrameQueue> frames,
       RailStatus& status, const RegionTable& regions, Context& context);
  Rail(const Rail&) = delete;
  Rail& operator=(const Rail&) = delete;
  ~Rail();

  std::uint32_t id() const { return identity_.id; }
  std::uint64_t tag() const { return identity_.tag; }
  const Path& path() const { return connection_.path(); }
  const Endpoint& peer() const { return connection_.peer(); }
  TimePoint up_since() const { return up_since_; }
  RailStatus& status() const { return status_; }
  ChunkQueue& chunks() { return chunks_; }
  const ChunkQueue& chunks() const { return chunks_; }

  // Once it has one, it is to be dropped.
  const std::optional<Error>& failure() const { return failure_; }
  void Fail(const Error& error);
  void OnEnded();

  // The peer has destroyed its end, so nothing that was posted here can still land.
  void OnFenced(const Error& error) {
    fenced_ = true;
    Fail(error);
  }
  bool is_fenced() const { return fenced_; }

  // These wait for the next Flush.
  void Add(const Control& control) { controls_.Push(control); }
  void Add(const Chunk& chunk) { chunks_.Add(chunk, controls_); }
  void Announce(std::shared_ptr<const Bytes> addresses) { addresses_ = std::move(addresses); }
  std::size_t controls_waiting() const { return controls_.size(); }

  void PostChunks();

  // Sends what it can, and that of the stream if it carries it. With `must_ack` it sends a frame
  // even if it has nothing else to say. Gives whether any frame went.
  bool Flush(Ack ack, Outbox* stream, bool must_ack);

  // Says why the session has ended, and disconnects once that has arrived.
  void End(Ack ack, std::string_view reason);

  // A request has succeeded. A receive gives its frame, which lasts until the next Flush.
  Result<std::pair<FrameHeader, ByteView>> OnReceived(const ibv_wc& completion);
  void OnSent(const ibv_wc& completion);

  // Copies.
  Result<void> OnWriteData(ByteView data) { return copy_server_.OnData(data, controls_); }
  Result<void> OnReadData(ByteView data) { return chunks_.copies().OnData(data); }
  Result<void> OnCopyRequest(const CopyRequest& request) { return copy_server_.OnRequest(request); }
  Result<void> OnCopyDone(Refusal refusal);

  // Registers the region on this rail, unless it is already. Nothing if the rail has failed.
  Result<std::optional<RemoteRegion>> Expose(std::uint64_t id, const RegionTable::Entry& region);
  void Grant(std::uint64_t id);
  void Revoke(std::uint64_t id);
  void RevokeAll() { exposures_.clear(); }

  // Later transfers register their memory again, or are copied.
  void DropIdleRegistrations();

  TimePoint next_check() const { return liveness_.next_check(); }
  void CheckLiveness(TimePoint now);

 private:
  bool Send(FrameHeader header, ByteView payload);
  bool SendNext(Ack ack, Outbox* stream, bool must_ack);
  bool SendControls(Ack ack);
  bool SendCopyData(Ack ack);
  void NotePace();

  const Identity identity_;
  const std::unique_ptr<FrameQueue> frames_;
  Connection connection_;
  const bool iwarp_;
  const TimePoint up_since_;
  RailStatus& status_;
  const RegionTable& regions_;
  Context& context_;
  ChunkQueue chunks_;
  CopyServer copy_server_{regions_};
  Liveness liveness_;
  Fifo<Control> controls_;
  std::shared_ptr<const Bytes> addresses_;  // Null unless they are yet to be sent.
  std::unordered_map<std::uint64_t, Exposure> exposures_;
  std::optional<Error> failure_;
  bool fenced_ = false;
};

using Rails = std::vector<std::unique_ptr<Rail>>;

}  // namespace portcap::messaging
