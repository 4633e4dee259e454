#include "portcap/fabric/capture/capture.h"

#include <endian.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>

#include "portcap/base/blocking_io.h"
#include "portcap/base/file.h"
#include "portcap/wire/octets.h"

namespace portcap::fabric {
namespace {

using octets::AppendBig;
using octets::AppendLittle;
using wire::TcpHeader;
using wire::Wire;

enum class Block : std::uint32_t { kSection = 0x0a0d0d0a, kInterface = 1, kPacket = 6 };

constexpr unsigned kEthernetLinkType = 1;
constexpr unsigned kErfLinkType = 197;

void AppendBlock(Bytes& file, Block type, Bytes body) {
  constexpr std::size_t kFramingSize = 12;
  body.resize(octets::PaddedToWords(body.size()));
  AppendLittle<4>(file, static_cast<std::uint32_t>(type));
  AppendLittle<4>(file, kFramingSize + body.size());
  octets::Append(file, body);
  AppendLittle<4>(file, kFramingSize + body.size());
}

// InfiniBand has a link type of its own, but Wireshark 4.0 reads it only in Endace's format.
Bytes ErfRecord(Duration at, ByteView packet) {
  constexpr std::size_t kHeaderSize = 16;
  constexpr unsigned kInfiniBandType = 21;
  constexpr unsigned kVaryingLength = 0x04;
  constexpr Duration kSecond = std::chrono::seconds(1);
  Bytes record;
  AppendLittle<4>(record, (at % kSecond) * (std::int64_t{1} << 32) / kSecond);
  AppendLittle<4>(record, at / kSecond);
  AppendBig<1>(record, kInfiniBandType);
  AppendBig<1>(record, kVaryingLength);
  AppendBig<2>(record, kHeaderSize + packet.size());
  AppendBig<2>(record, 0);  // None was lost.
  AppendBig<2>(record, packet.size());
  octets::Append(record, packet);
  return record;
}

std::string_view CharactersOf(const Bytes& bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Gid GidOf(const Address& address) {
  const auto* ip = std::get_if<IpAddress>(&address);
  return ip != nullptr ? ip->ToGid() : std::get<IbAddress>(address).gid;
}

}  // namespace

Capture::Capture() {
  Bytes body;
  AppendLittle<4>(body, 0x1a2b3c4d);  // Shows the byte order.
  AppendLittle<4>(body, 1);           // Version 1.0.
  AppendLittle<8>(body, -1);          // The length is not given.
  AppendBlock(unwritten_, Block::kSection, std::move(body));
  InterfaceFor(Wire::kEthernet);  // libpcap refuses a file that has none.
}

void Capture::OnPacket(Duration at, const ib::PathRecord& path, ByteView packet) {
  const std::scoped_lock lock(mutex_);
  Add(at, wire::TransportPacket(path, packet));
}

void Capture::OnSegment(Duration at, const Segment& segment) {
  const std::scoped_lock lock(mutex_);
  const Socket from{GidOf(segment.from.address), segment.from.port};
  const Socket to{GidOf(segment.to.address), segment.to.port};
  switch (segment.kind) {
    case Segment::Kind::kOpen:
      return AddTcp(at, from, to, TcpHeader::kSyn);
    case Segment::Kind::kOpened:
      AddTcp(at, from, to, TcpHeader::kSyn | TcpHeader::kAck);
      return AddTcp(at, to, from, TcpHeader::kAck);
    case Segment::Kind::kData:
      return AddTcp(at, from, to, TcpHeader::kPush | TcpHeader::kAck, segment.data);
    case Segment::Kind::kClose:
      return AddTcp(at, from, to, TcpHeader::kFin | TcpHeader::kAck);
    case Segment::Kind::kReset:
      return AddTcp(at, from, to, TcpHeader::kRst | TcpHeader::kAck);
  }
}

Result<void> Capture::Save(const std::filesystem::path& path) const {
  const std::scoped_lock lock(mutex_);
  return ReplaceFile(path, CharactersOf(unwritten_));
}

Result<void> Capture::StreamTo(const std::filesystem::path& path) {
  const std::scoped_lock lock(mutex_);
  // A pipe must be opened only once, or its reader would see an end.
  if (std::error_code ignored; !std::filesystem::is_other(path, ignored)) {
    PORTCAP_TRY(ReplaceFile(path, CharactersOf(unwritten_)));
    unwritten_.clear();
  }
  path_ = path;
  file_ = Fd(open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY));
  if (!file_) return SystemError("write " + path.native(), errno);
  Flush();
  return status_;
}

Result<void> Capture::status() const {
  const std::scoped_lock lock(mutex_);
  return status_;
}

void Capture::DropIncompletePacket(const std::filesystem::path& path) {
  std::error_code error;
  const std::uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return;
  const Fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::uintmax_t whole = 0;
  std::array<std::uint32_t, 2> head{};  // A block's type and length.
  while (pread(file.get(), &head, sizeof head, static_cast<off_t>(whole)) == sizeof head) {
    const std::uint32_t length = le32toh(head[1]);
    if (length == 0 || length > size - whole) break;
    whole += length;
  }
  if (whole > 0 && whole < size) std::filesystem::resize_file(path, whole, error);
}

void Capture::Flush() {
  if (status_) {
    status_ = WriteAll(file_.get(), CharactersOf(unwritten_), path_.native());
    if (!status_) DropIncompletePacket(path_);
  }
  unwritten_.clear();
}

void Capture::AddTcp(Duration at, const Socket& from, const Socket& to, unsigned flags,
                     ByteView data) {
  const auto has = [flags](unsigned flag) { return (flags & flag) != 0; };
  std::uint32_t& next = next_sequence_[{from, to}];
  // Where ports are used again, a new start tells the new connection from the old.
  if (has(TcpHeader::kSyn)) next = size_;

  const TcpHeader header{.source_port = from.second,
                         .destination_port = to.second,
                         .sequence = next,
                         .acknowledged = has(TcpHeader::kAck) ? next_sequence_[{to, from}] : 0,
                         .flags = flags};
  Add(at, wire::TcpPacket(from.first, to.first, header, data));
  next += has(TcpHeader::kSyn | TcpHeader::kFin) ? 1 : static_cast<std::uint32_t>(data.size());
}

void Capture::Add(Duration at, const wire::Packet& packet) {
  const auto microseconds = std::chrono::duration_cast<std::chrono::microseconds>(at).count();
  const Bytes bytes = packet.wire == Wire::kEthernet ? packet.bytes : ErfRecord(at, packet.bytes);
  Bytes body;
  AppendLittle<4>(body, InterfaceFor(packet.wire));
  AppendLittle<4>(body, microseconds >> 32);
  AppendLittle<4>(body, microseconds);
  AppendLittle<4>(body, bytes.size());  // As captured.
  AppendLittle<4>(body, bytes.size());  // As sent.
  octets::Append(body, bytes);
  AppendBlock(unwritten_, Block::kPacket, std::move(body));
  size_ += static_cast<std::uint32_t>(bytes.size());
  if (file_) Flush();
}

// InfiniBand's is added only when needed, since tcpdump cannot read a file that has two kinds.
std::size_t Capture::InterfaceFor(Wire wire) {
  const auto index =
      static_cast<std::size_t>(std::ranges::find(interfaces_, wire) - interfaces_.begin());
  if (index == interfaces_.size()) {
    interfaces_.push_back(wire);
    Bytes body;
    AppendLittle<4>(body, wire == Wire::kEthernet ? kEthernetLinkType : kErfLinkType);
    AppendLittle<4>(body, 0);  // Packets are not cut short.
    AppendBlock(unwritten_, Block::kInterface, std::move(body));
  }
  return index;
}

}  // namespace portcap::fabric
