#include "portcap/consumer/data/datagram_queue.h"

#include <endian.h>
#include <fmt/core.h>
#include <netinet/ip.h>

#include <algorithm>

#include "portcap/consumer/data/send_chain.h"
#include "portcap/provider/registrable_memory.h"

namespace portcap {

struct Destination::State {
  std::shared_ptr<const Domain> domain;
  Owned<ibv_ah> handle;
  std::uint32_t qp_number;
  std::uint32_t qkey;
};

namespace {

constexpr int kMinPathMtu = 256;
constexpr std::uint8_t kNextIsInfiniBand = 0x1b;  // In a true GRH. RoCE v2's IPv6 header says UDP.

struct Addressing {
  Gid from;
  Gid to;
  GidType type;
  std::uint8_t traffic_class;
};

Gid GidOfIpv4(std::uint32_t address) {
  IpAddress ip;
  std::ranges::copy(BytesOf(address), std::as_writable_bytes(std::span(ip.bytes)).begin());
  return ip.ToGid();
}

// RoCE v2 puts an IPv4 header in the last 20 bytes, and leaves the rest undefined. Only the
// checksum tells it from an address that looks like one.
bool EndsInIpv4(const ibv_grh& header) {
  const ByteView tail = BytesOf(header).last(sizeof(iphdr));
  if (tail[0] != std::byte{0x45}) return false;
  if (be32toh(header.version_tclass_flow) >> 28 != 6) return true;
  std::uint32_t sum = 0;
  for (std::size_t i = 0; i < tail.size(); i += 2) sum += Load<std::uint16_t>(tail.subspan(i));
  return sum % 0xffff == 0;
}

Addressing ReadHeader(const ibv_grh& header, const Port& port) {
  if (port.Has(Cap::kEthAh) && EndsInIpv4(header)) {
    const auto ip = Load<iphdr>(BytesOf(header).last(sizeof(iphdr)));
    return {GidOfIpv4(ip.saddr), GidOfIpv4(ip.daddr), GidType::kRoceV2, ip.tos};
  }
  const GidType roce = header.next_hdr == kNextIsInfiniBand ? GidType::kRoceV1 : GidType::kRoceV2;
  return {Load<Gid>(BytesOf(header.sgid)), Load<Gid>(BytesOf(header.dgid)),
          port.Has(Cap::kEthAh) ? roce : GidType::kIb,
          static_cast<std::uint8_t>(be32toh(header.version_tclass_flow) >> 20)};
}

// The GID that it was sent to; for a group, one that is like the sender's.
const GidEntry* ReplyFrom(const Port& port, const Addressing& addressing) {
  const GidEntry* best = nullptr;
  int most = -1;
  for (const GidEntry& entry : port.gids) {
    if (entry.type.value_or(addressing.type) != addressing.type) continue;
    if (entry.gid == addressing.to) return &entry;
    const IpAddress own = IpAddress::FromGid(entry.gid);
    const IpAddress sender = IpAddress::FromGid(addressing.from);
    const int common = own.family == sender.family ? CommonBits(own, sender) : -1;
    if (common > most) std::tie(best, most) = std::pair(&entry, common);
  }
  return best;
}

}  // namespace

Result<DatagramQueue> DatagramQueue::Create(const Environment& environment, const Port& port,
                                            int depth, const ibv_qp_attr& initial) {
  DatagramQueue queue;
  QueuePair& queue_pair = queue.queue_pair_.emplace(PORTCAP_TRY(QueuePair::Create(
      environment, port, {.type = IBV_QPT_UD, .depth = depth, .shares_pd = true})));
  queue.domain_ = queue_pair.domain();
  queue.depth_ = static_cast<std::size_t>(depth);
  queue.slot_size_ = sizeof(ibv_grh) + static_cast<std::size_t>(port.mtu.value_or(kMinPathMtu));
  queue.qkey_ = initial.qkey;
  const std::size_t size = 2 * queue.depth_ * queue.slot_size_;
  queue.memory_ = AllocateRegistrable(size);
  queue.region_ =
      PORTCAP_TRY(queue.domain_->Register({queue.memory_.get(), size}, IBV_ACCESS_LOCAL_WRITE));
  PORTCAP_TRY(
      queue_pair.Modify(initial, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
  for (std::size_t slot = 0; slot < queue.depth_; ++slot) PORTCAP_TRY(queue.PostReceive(slot));
  PORTCAP_TRY(queue_pair.Modify({.qp_state = IBV_QPS_RTR}, IBV_QP_STATE));
  PORTCAP_TRY(queue_pair.Modify({.qp_state = IBV_QPS_RTS}, IBV_QP_STATE | IBV_QP_SQ_PSN));
  return queue;
}

Result<Destination> DatagramQueue::MakeDestination(ibv_ah_attr address, std::uint32_t qp_number,
                                                   std::uint32_t qkey) const {
  return Destination(std::make_shared<Destination::State>(
      Destination::State{domain_, PORTCAP_TRY(domain_->CreateAh(address)), qp_number, qkey}));
}

Result<Destination> DatagramQueue::SenderOf(const Datagram& datagram, const Port& port) const {
  const ibv_wc& completion = datagram.completion;
  ibv_ah_attr address{.dlid = completion.slid,
                      .sl = completion.sl,
                      .src_path_bits = completion.dlid_path_bits,
                      .port_num = static_cast<std::uint8_t>(port.number)};
  if ((completion.wc_flags & IBV_WC_GRH) != 0) {
    const Addressing addressing = ReadHeader(datagram.header, port);
    const GidEntry* own = ReplyFrom(port, addressing);
    if (own == nullptr) {
      return Error{.code = ErrorCode::kNoGid,
                   .cause = fmt::format("{} has no GID from which to answer {}", port.Name(),
                                        addressing.from.ToString()),
                   .remedy = "give the port an address of that family"};
    }
    address.is_global = 1;
    address.grh = {.dgid = Load<ibv_gid>(BytesOf(addressing.from)),
                   .sgid_index = static_cast<std::uint8_t>(own->index),
                   .hop_limit = 255,
                   .traffic_class = addressing.traffic_class};
  }
  return MakeDestination(address, completion.src_qp, qkey_);
}

Result<bool> DatagramQueue::Send(ByteView message, const Destination& to) {
  if (message.size() > largest_message()) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = fmt::format("a datagram of {} bytes is given, but the port carries {}",
                                      message.size(), largest_message()),
                 .remedy = "split it, or use a connection"};
  }
  if (!to.state_ || to.state_->domain != domain_) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "the destination is not one of this socket's",
                 .remedy = "get it from this socket's Find, Join or SenderOf"};
  }
  if (sending_.size() == depth_) PORTCAP_TRY(Reap());
  if (sending_.size() == depth_) return false;

  const std::uint64_t slot = depth_ + sent_ % depth_;
  std::copy_n(message.data(), message.size(), Slot(slot).data());
  ibv_sge entry = EntryOf(Slot(slot).first(message.size()));
  ibv_send_wr request{
      .wr_id = slot,
      .sg_list = &entry,
      .num_sge = message.empty() ? 0 : 1,
      .opcode = IBV_WR_SEND,
      .send_flags = IBV_SEND_SIGNALED,
      .wr = {.ud = {to.state_->handle.get(), to.state_->qp_number, to.state_->qkey}}};
  ibv_send_wr* refused = nullptr;
  PORTCAP_TRY(Posted(ibv_post_send(queue_pair_->qp(), &request, &refused)));
  sending_.push_back(to);
  ++sent_;
  return true;
}

Result<std::optional<Datagram>> DatagramQueue::Receive() {
  if (arrived_.empty()) PORTCAP_TRY(Reap());
  if (arrived_.empty()) return std::nullopt;
  const ibv_wc completion = arrived_.front();
  arrived_.pop_front();
  const ByteView slot =
      Slot(completion.wr_id)
          .first(std::clamp<std::size_t>(completion.byte_len, sizeof(ibv_grh), slot_size_));
  Datagram datagram{{slot.begin() + sizeof(ibv_grh), slot.end()}, completion, Load<ibv_grh>(slot)};
  PORTCAP_TRY(PostReceive(completion.wr_id));
  return datagram;
}

Result<void> DatagramQueue::Reap() {
  while (const std::optional<ibv_wc> completion = PORTCAP_TRY(queue_pair_->Poll())) {
    const bool received = completion->wr_id < depth_;
    if (!received && !sending_.empty()) sending_.pop_front();
    if (completion->status != IBV_WC_SUCCESS) {
      return Error{.code = ErrorCode::kTransferFailed,
                   .cause = fmt::format(
                       "a datagram could not be {}: {} (status {})", received ? "received" : "sent",
                       ibv_wc_status_str(completion->status), static_cast<int>(completion->status)),
                   .remedy = "check that the MTUs agree, and open a new socket"};
    }
    if (received) arrived_.push_back(*completion);
  }
  return {};
}

std::span<std::byte> DatagramQueue::Slot(std::uint64_t slot) {
  return {memory_.get() + slot * slot_size_, slot_size_};
}

ibv_sge DatagramQueue::EntryOf(std::span<std::byte> memory) const {
  return {reinterpret_cast<std::uintptr_t>(memory.data()),
          static_cast<std::uint32_t>(memory.size()), region_->lkey};
}

Result<void> DatagramQueue::PostReceive(std::uint64_t slot) {
  ibv_sge entry = EntryOf(Slot(slot));
  ibv_recv_wr request{.wr_id = slot, .sg_list = &entry, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  return Posted(ibv_post_recv(queue_pair_->qp(), &request, &refused));
}

}  // namespace portcap
