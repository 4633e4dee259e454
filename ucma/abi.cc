#include "portcap/ucma/abi.h"

#include <endian.h>
#include <infiniband/sa.h>

#include <algorithm>

namespace portcap::ucma {
namespace {

constexpr std::uint32_t kQpNumberMask = 0xffffff;

// A byte of a path record that holds a value under its selector.
struct Selected {
  std::uint8_t selector;
  std::uint8_t value;

  static Selected From(std::uint8_t byte) {
    return {static_cast<std::uint8_t>(byte >> 6), static_cast<std::uint8_t>(byte & 0x3f)};
  }
  std::uint8_t Packed() const { return static_cast<std::uint8_t>(selector << 6 | (value & 0x3f)); }
};

// As much as fits.
template <Plain Field>
void Fill(Field& field, ByteView bytes) {
  std::ranges::copy(bytes.first(std::min(bytes.size(), sizeof field)),
                    WritableBytesOf(field).begin());
}

template <typename Abi>
void FillPrivateData(Abi& abi, ByteView data) {
  Fill(abi.private_data, data);
  abi.private_data_len = static_cast<std::uint8_t>(std::min<std::size_t>(data.size(), 255));
}

template <typename Reply>
void FillDevice(Reply& reply, const Port& port) {
  reply.node_guid = htobe64(port.device.node_guid.value_or(Guid{}).value);
  reply.ibdev_index = static_cast<std::uint32_t>(port.device.index.value_or(-1));
  reply.port_num = static_cast<std::uint8_t>(port.number);
}

void FillAddresses(rdma_ucm_query_addr_resp& reply, const cma::SocketAddress& source,
                   const cma::SocketAddress& destination) {
  Fill(reply.src_addr, source.bytes());
  Fill(reply.dst_addr, destination.bytes());
  reply.src_size = static_cast<std::uint16_t>(source.bytes().size());
  reply.dst_size = static_cast<std::uint16_t>(destination.bytes().size());
}

Pkey ReportedPkey(const cma::Id& id, const cma::Quirks& quirks) {
  if (id.port() == nullptr) return {};
  const bool truthful = id.port()->Has(Cap::kIbCm) && !quirks.Has(cma::Quirk::kZeroPkeyOnRoce);
  return truthful ? cma::PkeyOf(id.ends()) : id.ends().pkey;
}

rdma_ucm_query_addr_resp DescribePort(const cma::Id& id, const cma::Quirks& quirks) {
  rdma_ucm_query_addr_resp reply{.pkey = htobe16(ReportedPkey(id, quirks).value)};
  if (id.port() != nullptr) FillDevice(reply, *id.port());
  return reply;
}

ib_user_path_rec ToUserPath(const cma::Route& route) {
  const ib::PathRecord& path = route.path;
  ib_user_path_rec record{.dlid = htobe16(path.remote_lid),
                          .slid = htobe16(path.local_lid),
                          .raw_traffic = route.raw_traffic,
                          .flow_label = htobe32(path.flow_label),
                          .reversible = route.reversible,
                          .mtu = path.mtu,
                          .pkey = htobe16(path.pkey.value),
                          .hop_limit = path.hop_limit,
                          .traffic_class = path.traffic_class,
                          .numb_path = route.path_count,
                          .sl = path.service_level,
                          .mtu_selector = route.mtu_selector,
                          .rate_selector = route.rate_selector,
                          .rate = path.rate,
                          .packet_life_time_selector = route.lifetime_selector,
                          .packet_life_time = path.packet_lifetime,
                          .preference = route.preference};
  Fill(record.dgid, BytesOf(path.remote_gid));
  Fill(record.sgid, BytesOf(path.local_gid));
  return record;
}

}  // namespace

cma::Parameters FromAbi(const rdma_ucm_conn_param& parameters, const rdma_ucm_ece& ece) {
  const ByteView data = BytesOf(parameters.private_data).first(parameters.private_data_len);
  return {.qp_number = parameters.qp_num & kQpNumberMask,
          .qkey = parameters.qkey,
          .responder_resources = parameters.responder_resources,
          .initiator_depth = parameters.initiator_depth,
          .retry_count = parameters.retry_count,
          .rnr_retry_count = parameters.rnr_retry_count,
          .flow_control = (parameters.flow_control & 1) != 0,
          .srq = parameters.srq != 0,
          .ece = {ece.vendor_id, ece.attr_mod},
          .private_data = {data.begin(), data.end()}};
}

cma::Route FromAbi(const ib_path_rec_data& record) {
  const auto wire = Load<ibv_path_record>(BytesOf(record.path_rec));
  const std::uint32_t flow = be32toh(wire.flowlabel_hoplimit);
  const std::uint16_t service = be16toh(wire.qosclass_sl);
  const Selected mtu = Selected::From(wire.mtu);
  const Selected rate = Selected::From(wire.rate);
  const Selected lifetime = Selected::From(wire.packetlifetime);
  return {.path = {.local_gid = Load<Gid>(BytesOf(wire.sgid)),
                   .remote_gid = Load<Gid>(BytesOf(wire.dgid)),
                   .local_lid = be16toh(wire.slid),
                   .remote_lid = be16toh(wire.dlid),
                   .pkey = {be16toh(wire.pkey)},
                   .flow_label = flow >> 8 & 0xfffff,
                   .traffic_class = wire.tclass,
                   .hop_limit = static_cast<std::uint8_t>(flow),
                   .service_level = static_cast<std::uint8_t>(service & 0xf),
                   .mtu = mtu.value,
                   .rate = rate.value,
                   .packet_lifetime = lifetime.value},
          .service_id = be64toh(wire.service_id),
          .qos_class = static_cast<std::uint16_t>(service >> 4),
          .raw_traffic = flow >> 31 != 0,
          .reversible = wire.reversible_numpath >> 7 != 0,
          .path_count = static_cast<std::uint8_t>(wire.reversible_numpath & 0x7f),
          .mtu_selector = mtu.selector,
          .rate_selector = rate.selector,
          .lifetime_selector = lifetime.selector,
          .preference = wire.preference};
}

ib_path_rec_data ToAbi(const cma::Route& route) {
  const ib::PathRecord& path = route.path;
  const ibv_path_record wire{
      .service_id = htobe64(route.service_id),
      .dgid = Load<ibv_gid>(BytesOf(path.remote_gid)),
      .sgid = Load<ibv_gid>(BytesOf(path.local_gid)),
      .dlid = htobe16(path.remote_lid),
      .slid = htobe16(path.local_lid),
      .flowlabel_hoplimit =
          htobe32(std::uint32_t{route.raw_traffic} << 31 | path.flow_label << 8 | path.hop_limit),
      .tclass = path.traffic_class,
      .reversible_numpath = static_cast<std::uint8_t>(route.reversible << 7 | route.path_count),
      .pkey = htobe16(path.pkey.value),
      .qosclass_sl = htobe16(static_cast<std::uint16_t>(route.qos_class << 4 | path.service_level)),
      .mtu = Selected{route.mtu_selector, path.mtu}.Packed(),
      .rate = Selected{route.rate_selector, path.rate}.Packed(),
      .packetlifetime = Selected{route.lifetime_selector, path.packet_lifetime}.Packed(),
      .preference = route.preference};
  ib_path_rec_data record{.flags = kPrimaryPathFlags};
  Fill(record.path_rec, BytesOf(wire));
  return record;
}

rdma_ucm_event_resp ToAbi(const cma::Event& event, cma::QpType qp_type) {
  const cma::Parameters& peer = event.peer;
  // Zeroed byte by byte, or the longer member of the union could carry what the stack held.
  rdma_ucm_event_resp reply;
  std::ranges::fill(WritableBytesOf(reply), std::byte{});
  reply.event = static_cast<std::uint32_t>(event.type);
  reply.status = static_cast<std::uint32_t>(event.status);
  reply.ece = {peer.ece.vendor_id, peer.ece.options};
  if (qp_type == cma::QpType::kUd) {
    reply.param.ud = {.qp_num = peer.qp_number, .qkey = peer.qkey, .ah_attr = event.address};
    FillPrivateData(reply.param.ud, peer.private_data);
  } else {
    reply.param.conn = {.qp_num = peer.qp_number,
                        .srq = peer.srq,
                        .responder_resources = peer.responder_resources,
                        .initiator_depth = peer.initiator_depth,
                        .flow_control = peer.flow_control,
                        .retry_count = peer.retry_count,
                        .rnr_retry_count = peer.rnr_retry_count};
    FillPrivateData(reply.param.conn, peer.private_data);
  }
  return reply;
}

rdma_ucm_query_route_resp DescribeRoute(const cma::Id& id) {
  const cma::Addressing& ends = id.ends();
  rdma_ucm_query_route_resp reply{};
  Fill(reply.src_addr, ends.source.bytes());
  Fill(reply.dst_addr, ends.destination.bytes());
  if (id.port() == nullptr) return reply;

  FillDevice(reply, *id.port());
  ib_user_path_rec& path = reply.ib_route[0];
  if (ends.route && id.port()->Has(Cap::kIbCm)) {
    reply.num_paths = 1;
    path = ToUserPath(*ends.route);
  } else {
    const auto [local, remote] = cma::GidsOf(ends);
    Fill(path.sgid, BytesOf(local));
    Fill(path.dgid, BytesOf(remote));
    if (id.port()->Has(Cap::kIbCm)) path.pkey = htobe16(cma::PkeyOf(ends).value);
  }
  return reply;
}

rdma_ucm_query_addr_resp DescribeAddresses(const cma::Id& id, const cma::Quirks& quirks) {
  rdma_ucm_query_addr_resp reply = DescribePort(id, quirks);
  FillAddresses(reply, id.ends().source, id.ends().destination);
  return reply;
}

rdma_ucm_query_addr_resp DescribeGids(const cma::Id& id, const cma::Quirks& quirks) {
  const cma::Addressing& ends = id.ends();
  const auto as_af_ib = [&](const cma::SocketAddress& address, const Gid& gid) {
    if (address.Is(Family::kIb)) return address;
    cma::SocketAddress translated = cma::SocketAddress::Any(Family::kIb);
    translated.SetGid(gid);
    translated.SetPkey(ReportedPkey(id, quirks));
    translated.SetService({.id = ends.ServiceOf(address)});
    return translated;
  };
  const auto [local, remote] = id.port() != nullptr ? cma::GidsOf(ends) : cma::GidPair{};
  rdma_ucm_query_addr_resp reply = DescribePort(id, quirks);
  FillAddresses(reply, as_af_ib(ends.source, local), as_af_ib(ends.destination, remote));
  return reply;
}

}  // namespace portcap::ucma
