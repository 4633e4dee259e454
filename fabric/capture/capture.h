#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "portcap/base/fd.h"
#include "portcap/base/result.h"
#include "portcap/fabric/tap.h"
#include "portcap/wire/packets.h"

namespace portcap::fabric {

// Records a fabric's traffic as a pcapng file that Wireshark opens with no settings. The fabric's
// start is the epoch. Thread-safe.
class Capture final : public Tap {
 public:
  Capture();

  void OnPacket(Duration at, const ib::PathRecord& path, ByteView packet) override;
  void OnSegment(Duration at, const Segment& segment) override;

  // Writes the packets that are kept in memory. Leaves the old file or the new one, never a part.
  Result<void> Save(const std::filesystem::path& path) const;

  // Saves, and from then on appends each packet to the file instead of keeping it.
  Result<void> StreamTo(const std::filesystem::path& path);

  // Why packets could no longer be appended, if so.
  Result<void> status() const;

  // Removes the part of a packet that a failed or killed writer left at the end of a file.
  static void DropIncompletePacket(const std::filesystem::path& path);

 private:
  using Socket = std::pair<Gid, std::uint16_t>;

  void AddTcp(Duration at, const Socket& from, const Socket& to, unsigned flags,
              ByteView data = {});
  void Add(Duration at, const wire::Packet& packet);
  std::size_t InterfaceFor(wire::Wire wire);
  void Flush();

  mutable std::mutex mutex_;  // Guards all below.
  Bytes unwritten_;
  std::filesystem::path path_;
  Fd file_;
  Result<void> status_;
  std::uint32_t size_ = 0;  // Of all packets so far. It may wrap.
  std::vector<wire::Wire> interfaces_;
  std::map<std::pair<Socket, Socket>, std::uint32_t> next_sequence_;  // By sender and receiver.
};

}  // namespace portcap::fabric
