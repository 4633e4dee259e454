#include "portcap/tests/differential/record.h"

#include <fmt/format.h>
#include <rdma/rdma_user_cm.h>

#include "portcap/base/text.h"

namespace portcap::differential {
namespace {

// It lasts until the next one.
struct Field {
  std::size_t offset = 0;
  std::string_view name;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names of members.
#define AT(member) {offsetof(Reply, member), #member}
#define ADDRESS_HANDLE(at)                                                                        \
  AT(at.grh.dgid), AT(at.grh.flow_label), AT(at.grh.sgid_index), AT(at.grh.hop_limit),            \
      AT(at.grh.traffic_class), AT(at.dlid), AT(at.sl), AT(at.src_path_bits), AT(at.static_rate), \
      AT(at.is_global), AT(at.port_num)
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
std::vector<Field> FieldsOf(Layout layout) {
  switch (layout) {
    case Layout::kConnectionEvent: {
      using Reply = rdma_ucm_event_resp;
      return {AT(uid), AT(id), AT(event), AT(status), AT(param.conn.qp_num), AT(param.conn.qkey),
              AT(param.conn.private_data), AT(param.conn.private_data_len), AT(param.conn.srq),
              AT(param.conn.responder_resources), AT(param.conn.initiator_depth),
              AT(param.conn.flow_control), AT(param.conn.retry_count),
              AT(param.conn.rnr_retry_count), AT(param.conn.valid), AT(reserved), AT(ece)};
    }
    case Layout::kDatagramEvent: {
      using Reply = rdma_ucm_event_resp;
      return {AT(uid), AT(id), AT(event), AT(status), AT(param.ud.qp_num), AT(param.ud.qkey),
              ADDRESS_HANDLE(param.ud.ah_attr), AT(param.ud.private_data),
              AT(param.ud.private_data_len), AT(reserved), AT(ece)};
    }
    case Layout::kRoute: {
      using Reply = rdma_ucm_query_route_resp;
      return {AT(node_guid), AT(ib_route[0].dgid), AT(ib_route[0].sgid), AT(ib_route[0].dlid),
              AT(ib_route[0].slid), AT(ib_route[0].raw_traffic), AT(ib_route[0].flow_label),
              AT(ib_route[0].reversible), AT(ib_route[0].mtu), AT(ib_route[0].pkey),
              AT(ib_route[0].hop_limit), AT(ib_route[0].traffic_class), AT(ib_route[0].numb_path),
              AT(ib_route[0].sl), AT(ib_route[0].mtu_selector), AT(ib_route[0].rate_selector),
              AT(ib_route[0].rate), AT(ib_route[0].packet_life_time_selector),
              AT(ib_route[0].packet_life_time), AT(ib_route[0].preference), AT(ib_route[1]),
              AT(src_addr), AT(dst_addr), AT(num_paths), AT(port_num), AT(ibdev_index)};
    }
    case Layout::kAddresses: {
      using Reply = rdma_ucm_query_addr_resp;
      return {AT(node_guid), AT(port_num), AT(pkey), AT(src_size), AT(dst_size), AT(src_addr),
              AT(dst_addr), AT(ibdev_index)};
    }
    case Layout::kPaths:
      return {{0, "num_paths"}, {8, "flags"}, {16, "service_id"}, {24, "dgid"}, {40, "sgid"},
              {56, "dlid"}, {58, "slid"}, {60, "flow_label, hop_limit"}, {64, "traffic_class"},
              {65, "reversible, numb_path"}, {66, "pkey"}, {68, "qos_class, sl"}, {70, "mtu"},
              {71, "rate"}, {72, "packet_life_time"}, {73, "preference"}, {80, "the rest"}};
    case Layout::kQp: {
      using Reply = ib_uverbs_qp_attr;
      return {AT(qp_attr_mask), AT(qp_state), AT(cur_qp_state), AT(path_mtu), AT(path_mig_state),
              AT(qkey), AT(rq_psn), AT(sq_psn), AT(dest_qp_num), AT(qp_access_flags),
              ADDRESS_HANDLE(ah_attr), AT(alt_ah_attr), AT(max_send_wr), AT(pkey_index),
              AT(alt_pkey_index), AT(max_rd_atomic), AT(max_dest_rd_atomic), AT(min_rnr_timer),
              AT(port_num), AT(timeout), AT(retry_cnt), AT(rnr_retry), AT(alt_port_num)};
    }
    case Layout::kNone:
      break;
  }
  return {{0, "reply"}};
}
// clang-format on

#undef ADDRESS_HANDLE
#undef AT

// In memory's order, without the zeros at the end.
std::string Hex(ByteView bytes) {
  while (bytes.size() > 1 && bytes.back() == std::byte{0}) bytes = bytes.first(bytes.size() - 1);
  std::string text;
  for (const std::byte byte : bytes) text += fmt::format("{:02x}", std::to_integer<int>(byte));
  return text;
}

std::string Summary(const Record& record) {
  if (record.error != 0) {
    const char* name = strerrorname_np(record.error);
    return name != nullptr ? name : fmt::format("errno {}", record.error);
  }
  if (!record.event) return "ok";
  const auto status = static_cast<int>(Load<rdma_ucm_event_resp>(record.reply).status);
  return fmt::format("{}{} on {}", NameOf(*record.event),
                     status != 0 ? fmt::format(" {}", status) : "", record.subject);
}

std::string Contrast(const Record& ours, const Record& kernels) {
  const std::vector<Field> fields = FieldsOf(ours.layout);
  const std::size_t size = ours.reply.size();
  std::string text;
  for (std::size_t i = 0; i < fields.size() && fields[i].offset < size; ++i) {
    const std::size_t start = fields[i].offset;
    const std::size_t end = i + 1 < fields.size() ? std::min(fields[i + 1].offset, size) : size;
    const ByteView our = ByteView(ours.reply).subspan(start, end - start);
    const ByteView their = ByteView(kernels.reply).subspan(start, end - start);
    if (std::ranges::equal(our, their)) continue;
    text +=
        fmt::format("    ! {}{}: ours {}, the kernel's {}\n",
                    ours.event ? Summary(ours) + ": " : "", fields[i].name, Hex(our), Hex(their));
  }
  return text;
}

}  // namespace

bool SameCourse(const Outcome& a, const Outcome& b) {
  return std::ranges::equal(a, b, [](const Record& x, const Record& y) {
    return x.error == y.error && x.event == y.event && x.subject == y.subject &&
           x.channel == y.channel;
  });
}

std::string Summary(const Outcome& outcome) {
  std::vector<std::string> parts;
  for (const Record& record : outcome) parts.push_back(Summary(record));
  return parts.empty() ? "nothing" : Join(parts, ", ");
}

std::string Contrast(const Outcome& ours, const Outcome& kernels) {
  if (!SameCourse(ours, kernels)) {
    return fmt::format("    ! ours: {}; the kernel's: {}\n", Summary(ours), Summary(kernels));
  }
  std::string text;
  for (std::size_t i = 0; i < ours.size(); ++i) text += Contrast(ours[i], kernels[i]);
  return text;
}

}  // namespace portcap::differential
