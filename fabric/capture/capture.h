#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "portcap/base/result.h"
#include "portcap/fabric/capture/packets.h"
#include "portcap/fabric/tap.h"

namespace portcap::fabric {

// Keeps a fabric's traffic in memory, as a pcapng file that Wireshark opens with no settings. The
// fabric's start is the epoch. Thread-safe.
class Capture final : public Tap {
 public:
  Capture();

  void OnDatagram(Duration at, const cma::ib::Datagram& datagram) override;
  void OnSegment(Duration at, const Segment& segment) override;

  // All that has been seen so far. Leaves the old file or the new one, never a part.
  Result<void> Save(const std::filesystem::path& path) const;

 private:
  using Socket = std::pair<Gid, std::uint16_t>;

  void AddTcp(Duration at, const Socket& from, const Socket& to, unsigned flags,
              ByteView data = {});
  void Add(Duration at, const capture::Packet& packet);
  std::size_t InterfaceFor(capture::Wire wire);

  mutable std::mutex mutex_;  // Guards all below.
  Bytes file_;
  std::vector<capture::Wire> interfaces_;
  std::map<std::pair<Socket, Socket>, std::uint32_t> next_sequence_;  // By sender and receiver.
};

}  // namespace portcap::fabric
