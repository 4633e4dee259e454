#include "portcap/wire/ib/messages.h"

#include <fmt/format.h>

#include <cerrno>

#include "portcap/wire/fields.h"

namespace portcap::ib {
namespace {

using wire::FieldReader;
using wire::FieldWriter;
using wire::Is;

// Base version 1, the CM's class 7, class version 2 and the method Send.
constexpr std::uint32_t kCmSend = 0x01'07'02'03;

// In the order of Body's alternatives.
constexpr std::array<std::uint16_t, std::variant_size_v<Body>> kAttributes = {
    0x10, 0x11, 0x12, 0x13, 0x14, 0x15, 0x16, 0x19, 0x1a, 0x17, 0x18};

struct Header {
  std::uint32_t kind = 0;
  std::uint64_t transaction = 0;
  std::uint16_t attribute = 0;
};

// Up to the attribute modifier, which belongs to the message.
void Fields(auto& io, Is<Header> auto& header) {
  io.Field(32, header.kind);
  io.Skip(32);  // Status, and the class's own field.
  io.Field(64, header.transaction);
  io.Field(16, header.attribute);
  io.Skip(16);
}

void PathEnds(auto& io, Is<WirePath> auto& path) {
  io.Field(16, path.local_lid);
  io.Field(16, path.remote_lid);
  io.Field(path.local_gid);
  io.Field(path.remote_gid);
}

void PathService(auto& io, Is<WirePath> auto& path) {
  io.Field(4, path.service_level);
  io.Field(1, path.subnet_local);
  io.Skip(3);
  io.Field(5, path.ack_timeout);
  io.Skip(3);
}

void ReqPath(auto& io, Is<WirePath> auto& path) {
  PathEnds(io, path);
  io.Field(20, path.flow_label);
  io.Skip(6);
  io.Field(6, path.rate);
  io.Field(8, path.traffic_class);
  io.Field(8, path.hop_limit);
  PathService(io, path);
}

// No path is all zeros.
void ReqPath(FieldWriter& io, const std::optional<WirePath>& path) {
  const WirePath written = path.value_or(WirePath{});
  ReqPath(io, written);
}

void ReqPath(FieldReader& io, std::optional<WirePath>& path) {
  ReqPath(io, path.emplace());
  if (path == WirePath{}) path.reset();
}

// Each of these lists what lies between the communication ids and the private data.

void Fields(auto& io, Is<Req> auto& req) {
  io.Skip(8);
  io.Field(24, req.ece.vendor_id);
  io.Field(64, req.service_id);
  io.Field(64, req.ca_guid.value);
  io.Skip(32);
  io.Field(32, req.qkey);
  io.Field(24, req.qp_number);
  io.Field(8, req.responder_resources);
  io.Skip(24);  // The local EE context.
  io.Field(8, req.initiator_depth);
  io.Skip(24);  // The remote one.
  io.Field(5, req.remote_response_timeout);
  io.Piece(2, req.transport, 0);
  io.Field(1, req.flow_control);
  io.Field(24, req.starting_psn);
  io.Field(5, req.local_response_timeout);
  io.Field(3, req.retry_count);
  io.Field(16, req.pkey.value);
  io.Field(4, req.mtu);
  io.Skip(1);  // Whether an RD channel exists.
  io.Field(3, req.rnr_retry_count);
  io.Field(4, req.max_cm_retries);
  io.Field(1, req.srq);
  io.Piece(3, req.transport, 2);
  ReqPath(io, req.primary);
  ReqPath(io, req.alternate);
}

void Fields(auto& io, Is<Mra> auto& mra) {
  io.Field(2, mra.answered);
  io.Skip(6);
  io.Field(5, mra.service_timeout);
  io.Skip(3);
}

void Fields(auto& io, Is<Rej> auto& rej) {
  io.Field(2, rej.answered);
  io.Skip(6);
  io.LengthOf(7, rej.additional_info);
  io.Skip(1);
  io.Field(16, rej.reason);
  io.Counted(kAdditionalInfoSize, rej.additional_info);
}

void Fields(auto& io, Is<Rep> auto& rep) {
  io.Field(32, rep.qkey);
  io.Field(24, rep.qp_number);
  io.Piece(8, rep.ece.vendor_id, 16);
  io.Field(24, rep.ee_context);
  io.Piece(8, rep.ece.vendor_id, 8);
  io.Field(24, rep.starting_psn);
  io.Piece(8, rep.ece.vendor_id, 0);
  io.Field(8, rep.responder_resources);
  io.Field(8, rep.initiator_depth);
  io.Field(5, rep.target_ack_delay);
  io.Field(2, rep.failover);
  io.Field(1, rep.flow_control);
  io.Field(3, rep.rnr_retry_count);
  io.Field(1, rep.srq);
  io.Skip(4);
  io.Field(64, rep.ca_guid.value);
}

void Fields(auto&, Is<Rtu> auto&) {}

void Fields(auto& io, Is<Dreq> auto& dreq) {
  io.Field(24, dreq.remote_qp_number);
  io.Skip(8);
}

void Fields(auto&, Is<Drep> auto&) {}

void Fields(auto& io, Is<Lap> auto& lap) {
  io.Skip(32);
  io.Field(24, lap.remote_qp_number);
  io.Field(5, lap.remote_response_timeout);
  io.Skip(3 + 32);
  PathEnds(io, lap.alternate);
  io.Field(20, lap.alternate.flow_label);
  io.Skip(4);
  io.Field(8, lap.alternate.traffic_class);
  io.Field(8, lap.alternate.hop_limit);
  io.Skip(2);
  io.Field(6, lap.alternate.rate);
  PathService(io, lap.alternate);
}

void Fields(auto& io, Is<Apr> auto& apr) {
  io.LengthOf(8, apr.additional_info);
  io.Field(8, apr.status);
  io.Skip(16);
  io.Counted(kAdditionalInfoSize, apr.additional_info);
}

void Fields(auto& io, Is<SidrReq> auto& req) {
  io.Field(16, req.pkey.value);
  io.Skip(16);
  io.Field(64, req.service_id);
}

void Fields(auto& io, Is<SidrRep> auto& rep) {
  io.Field(8, rep.status);
  io.LengthOf(8, rep.additional_info);
  io.Piece(16, rep.ece.vendor_id, 8);
  io.Field(24, rep.qp_number);
  io.Piece(8, rep.ece.vendor_id, 0);
  io.Field(64, rep.service_id);
  io.Field(32, rep.qkey);
  io.Counted(kAdditionalInfoSize, rep.additional_info);
}

// From the attribute modifier to the end.
void Fields(auto& io, Is<Message> auto& message) {
  std::visit(
      [&]<typename T>(T& body) {
        if constexpr (requires { body.ece; }) {
          io.Field(32, body.ece.options);
        } else {
          io.Skip(32);
        }
        io.Field(32, message.local_id);
        if constexpr (!Is<T, Req> && !Is<T, SidrReq> && !Is<T, SidrRep>) {
          io.Field(32, message.remote_id);
        }
        Fields(io, body);
        io.Padded(T::kPrivateDataSize, body.private_data);
      },
      message.body);
}

// Empty if no message has this attribute.
template <std::size_t kIndex = 0>
std::optional<Body> BlankBody(std::uint16_t attribute) {
  if constexpr (kIndex == kAttributes.size()) {
    return std::nullopt;
  } else {
    if (attribute != kAttributes[kIndex]) return BlankBody<kIndex + 1>(attribute);
    return Body(std::in_place_index<kIndex>);
  }
}

Error NotACmMessage(std::string cause) {
  return {ErrorCode::kInvalidArgument, std::move(cause),
          "pass one whole MAD of the InfiniBand CM, without the packet's headers", EINVAL};
}

}  // namespace

Result<Mad> Encode(const Message& message) {
  Mad mad{};
  FieldWriter writer(mad);
  const Header header{kCmSend, message.transaction, kAttributes[message.body.index()]};
  Fields(writer, header);
  Fields(writer, message);
  if (const auto& overflow = writer.overflow()) {
    return Error{ErrorCode::kInvalidArgument,
                 fmt::format("{} bytes of data do not fit the CM message", overflow->size),
                 fmt::format("send {} bytes or fewer", overflow->room), EINVAL};
  }
  return mad;
}

Result<Message> Decode(ByteView mad) {
  if (mad.size() != sizeof(Mad)) {
    return NotACmMessage(fmt::format("a MAD has {} bytes, not {}", sizeof(Mad), mad.size()));
  }
  FieldReader reader(mad);
  Header header;
  Fields(reader, header);
  if (header.kind != kCmSend) {
    return NotACmMessage(fmt::format("the MAD starts with {:08x}, and a CM message with {:08x}",
                                     header.kind, kCmSend));
  }
  std::optional<Body> body = BlankBody(header.attribute);
  if (!body) {
    return NotACmMessage(fmt::format("no CM message has attribute {:#06x}", header.attribute));
  }
  Message message{.transaction = header.transaction, .body = *std::move(body)};
  Fields(reader, message);
  return message;
}

}  // namespace portcap::ib
