#pragma once

#include <optional>

#include "portcap/consumer/data/fifo.h"
#include "portcap/consumer/messaging/region_table.h"

namespace portcap::messaging {

// Carries out the peer's copies on one rail. It looks the region up for each frame, so a Revoke
// holds at once. The answer is added to `controls` when a copy is over.
class CopyServer {
 public:
  // The table must outlive it.
  explicit CopyServer(const RegionTable& regions) : regions_(regions) {}

  Result<void> OnRequest(const CopyRequest& request);
  Result<void> OnData(ByteView data, Fifo<Control>& controls);

  // What a read has yet to send, as far as there is room. Empty if the read is refused.
  bool has_data() const { return rest_ && !rest_->writes; }
  ByteView NextData(std::span<std::byte> room);
  void MarkDone(std::size_t size, Fifo<Control>& controls);

 private:
  const HeldSlice* FindMemory();

  const RegionTable& regions_;
  std::optional<CopyRequest> rest_;
  Refusal refusal_ = Refusal::kNone;
};

}  // namespace portcap::messaging
