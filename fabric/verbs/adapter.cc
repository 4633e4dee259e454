#include "portcap/fabric/verbs/adapter.h"

#include <endian.h>

#include <algorithm>
#include <bit>
#include <string>

#include "portcap/fabric/port_tables.h"
#include "portcap/fabric/verbs/calls.h"
#include "portcap/fabric/verbs/completion_queue.h"
#include "portcap/fabric/verbs/context.h"
#include "portcap/fabric/verbs/limits.h"
#include "portcap/fabric/verbs/qp.h"

namespace portcap::fabric::verbs {
namespace {

template <std::size_t Size>
void CopyText(const std::string& text, char (&field)[Size]) {
  field[text.copy(field, Size - 1)] = '\0';
}

ibv_mtu MtuCode(std::optional<int> bytes) {
  unsigned code = IBV_MTU_4096;
  while (bytes && code > IBV_MTU_256 && std::cmp_greater(BytesIn(code), *bytes)) --code;
  return static_cast<ibv_mtu>(code);
}

// From one word of "4X EDR". Each list is in the order of its code's bits.
std::uint8_t LaneCode(const Port& port, std::initializer_list<std::string_view> words) {
  const std::string lanes = " " + port.lanes.value_or("") + " ";
  unsigned bit = 1;
  for (const std::string_view word : words) {
    if (lanes.find(word) != std::string::npos) return static_cast<std::uint8_t>(bit);
    bit <<= 1;
  }
  return 1;
}

ibv_port_attr Describe(const Port& port) {
  constexpr std::uint8_t kSubnetTimeout = 18;
  const bool ib = port.Has(Cap::kTechIb);
  return {
      .state = static_cast<ibv_port_state>(StateOf(port)),
      .max_mtu = MtuCode(port.max_mtu),
      .active_mtu = ActiveMtu(port),
      .gid_tbl_len = GidSlots(port),
      .port_cap_flags = CapabilityMask(port),
      .max_msg_sz = TraitsOf(port.device).max_message,
      .pkey_tbl_len = static_cast<std::uint16_t>(SlotsFor(port.pkeys)),
      .lid = static_cast<std::uint16_t>(port.lid.value_or(0)),
      .sm_lid = static_cast<std::uint16_t>(port.sm_lid.value_or(0)),
      .max_vl_num = 1,
      .subnet_timeout = ib ? kSubnetTimeout : std::uint8_t{0},
      .active_width = LaneCode(port, {" 1X ", " 4X ", " 8X ", " 12X ", " 2X "}),
      .active_speed = LaneCode(
          port, {" SDR ", " DDR ", " QDR ", " FDR10 ", " FDR ", " EDR ", " HDR ", " NDR "}),
      .phys_state = static_cast<std::uint8_t>(PhysicalStateOf(port)),
      .link_layer =
          static_cast<std::uint8_t>(ib ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET),
      .flags = static_cast<std::uint8_t>(port.Has(Cap::kGrhRequired) ? IBV_QPF_GRH_REQUIRED : 0),
  };
}

unsigned FlagsOf(const Adapter& adapter) {
  unsigned flags = IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_PORT_ACTIVE_EVENT |
                   IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_MEM_WINDOW |
                   IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_MEM_MGT_EXTENSIONS;
  if (!adapter.iwarp) flags |= IBV_DEVICE_RC_RNR_NAK_GEN;
  if (adapter.OffersXrc()) flags |= IBV_DEVICE_XRC;
  return flags;
}

ibv_device_attr Describe(Adapter& adapter) {
  constexpr std::uint64_t kPageSizes = ~std::uint64_t{0xfff};
  const auto [vendor_id, part_id, hardware_version] = adapter.options.maker;
  const QueueLimits& limits = adapter.options.limits;
  const ReadDepthLimits depths = adapter.read_depths();
  const int attachments = adapter.iwarp ? 0 : int{kMaxAttachments};
  int pkeys = 0;
  for (const Port& port : adapter.ports) pkeys = std::max(pkeys, SlotsFor(port.pkeys));
  ibv_device_attr attributes{
      .node_guid = GetDeviceGuid(&adapter),
      .sys_image_guid = GetDeviceGuid(&adapter),
      .max_mr_size = kMaxRegionSize,
      .page_size_cap = kPageSizes,
      .vendor_id = vendor_id,
      .vendor_part_id = part_id,
      .hw_ver = hardware_version,
      .max_qp = kMaxQps,
      .max_qp_wr = static_cast<int>(limits.work_requests),
      .device_cap_flags = FlagsOf(adapter),
      .max_sge = static_cast<int>(limits.sges),
      .max_sge_rd = static_cast<int>(adapter.iwarp ? kMaxIwarpReadSges : limits.sges),
      .max_cq = kMaxObjects,
      .max_cqe = static_cast<int>(limits.cq_entries),
      .max_mr = kMaxObjects,
      .max_pd = kMaxObjects,
      .max_qp_rd_atom = depths.incoming,
      .max_res_rd_atom = depths.incoming_per_device,
      .max_qp_init_rd_atom = depths.outgoing,
      .atomic_cap = adapter.iwarp ? IBV_ATOMIC_NONE : IBV_ATOMIC_HCA,
      .max_mw = kMaxObjects,
      .max_mcast_grp = attachments,
      .max_mcast_qp_attach = attachments,
      .max_total_mcast_qp_attach = attachments,
      .max_ah = adapter.iwarp ? 0 : kMaxObjects,
      .max_srq = kMaxObjects,
      .max_srq_wr = static_cast<int>(limits.work_requests),
      .max_srq_sge = static_cast<int>(limits.sges),
      .max_pkeys = static_cast<std::uint16_t>(pkeys),
      .phys_port_cnt = static_cast<std::uint8_t>(adapter.ports.back().number),
  };
  CopyText(adapter.identity.firmware.value_or(""), attributes.fw_ver);
  return attributes;
}

ibv_gid_entry Describe(const Adapter& adapter, const Port& port, const GidEntry& entry) {
  const auto host = adapter.engine.uplink().host();
  const Link* link = entry.netdev ? FindLink(host->links, *entry.netdev) : nullptr;
  ibv_gid_type type = IBV_GID_TYPE_IB;
  if (entry.type == GidType::kRoceV1) type = IBV_GID_TYPE_ROCE_V1;
  if (entry.type == GidType::kRoceV2) type = IBV_GID_TYPE_ROCE_V2;
  return {.gid = ToVerbs(entry.gid),
          .gid_index = static_cast<std::uint32_t>(entry.index),
          .port_num = static_cast<std::uint32_t>(port.number),
          .gid_type = type,
          .ndev_ifindex = link != nullptr ? static_cast<std::uint32_t>(link->index) : 0};
}

// The program may have been built with a shorter or a longer struct.
template <typename T>
void CopySized(const T& value, T* out, std::size_t size) {
  std::memset(out, 0, size);
  std::memcpy(out, &value, std::min(size, sizeof value));
}

template <typename Query>
int AskPort(ibv_context* context, std::uint32_t number, Query query) {
  const Adapter& adapter = Context::Of(context).adapter;
  const Lock lock = adapter.engine.Enter();
  if (!adapter.present) return Report(EIO);
  const Port* port = adapter.FindPort(number);
  return Report(port != nullptr ? query(*port) : EINVAL);
}

}  // namespace

Adapter::Adapter(Engine& engine, std::weak_ptr<Driver> driver, std::vector<Port> ports)
    : ibv_device{},
      engine(engine),
      driver(std::move(driver)),
      identity(ports.front().device),
      options(engine.uplink().OptionsOf(ports.front())),
      iwarp(ports.front().Has(Cap::kIwCm)),
      ports(std::move(ports)) {
  node_type = iwarp ? IBV_NODE_RNIC : IBV_NODE_CA;
  transport_type = iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
  CopyText(identity.name, name);
  CopyText(NodeName(identity), dev_name);
  if (!engine.uplink().has_sysfs()) return;  // Programs would read a real device's files.
  CopyText("/sys/class/infiniband/" + identity.name, ibdev_path);
  CopyText("/sys/class/infiniband_verbs/" + NodeName(identity), dev_path);
}

const Port* Adapter::FindPort(std::uint32_t number) const {
  const auto found = std::ranges::find(ports, std::int64_t{number}, &Port::number);
  return found == ports.end() ? nullptr : &*found;
}

bool Adapter::OffersXrc(const Port& port) const {
  return port.Has(Cap::kIbCm) && engine.uplink().OptionsOf(port).xrc;
}

bool Adapter::OffersXrc() const {
  return std::ranges::any_of(ports, [this](const Port& port) { return OffersXrc(port); });
}

ReadDepthLimits Adapter::read_depths() const {
  constexpr int kUsual = 128;
  return identity.read_depth.value_or(ReadDepthLimits{kUsual, kUsual, kMaxObjects});
}

void Adapter::Update(std::vector<Port> now) {
  for (const Port& port : now) {
    const Port* before = FindPort(static_cast<std::uint32_t>(port.number));
    if (before == nullptr) continue;
    const auto announce = [&](ibv_event_type type) {
      for (Context* context : contexts) {
        context->events->Push(nullptr, {{.port_num = port.number}, type});
      }
    };
    if (IsActive(port) != IsActive(*before)) {
      announce(IsActive(port) ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
    }
    if (port.gids != before->gids) announce(IBV_EVENT_GID_CHANGE);
  }
  ports = std::move(now);
}

void Adapter::Remove() {
  present = false;
  for (Context* context : contexts) context->events->Push(nullptr, {{}, IBV_EVENT_DEVICE_FATAL});
  for (const auto& [number, qp] : qps) qp->Fail(std::nullopt);
  for (Context* context : contexts) {
    context->events->HangUp();
    context->channels.ForEach([](CompChannel& channel) { channel.events->HangUp(); });
  }
}

const GidEntry* GidAt(const Port& port, std::uint32_t index) { return EntryAt(port.gids, index); }

const PkeyEntry* PkeyAt(const Port& port, std::uint32_t index) {
  return EntryAt(port.pkeys, index);
}

int CheckGidIndex(const Port& port, std::uint32_t index) {
  if (GidAt(port, index) != nullptr) return 0;
  return std::cmp_less(index, GidSlots(port)) ? ENODATA : EINVAL;
}

ibv_mtu ActiveMtu(const Port& port) { return MtuCode(port.mtu); }

__be64 GetDeviceGuid(ibv_device* device) {
  return htobe64(Adapter::Of(device).identity.node_guid.value_or(Guid{}).value);
}

int GetDeviceIndex(ibv_device* device) { return Adapter::Of(device).identity.index.value_or(-1); }

int QueryDevice(ibv_context* context, ibv_device_attr* attributes) {
  Adapter& adapter = Context::Of(context).adapter;
  const Lock lock = adapter.engine.Enter();
  if (!adapter.present) return Report(EIO);
  *attributes = Describe(adapter);
  return 0;
}

int QueryDeviceEx(ibv_context* context, const ibv_query_device_ex_input* input,
                  ibv_device_attr_ex* attributes, std::size_t size) {
  if (input != nullptr && input->comp_mask != 0) return Report(EINVAL);
  ibv_device_attr_ex all{};
  if (const int error = QueryDevice(context, &all.orig_attr)) return error;
  all.device_cap_flags_ex = all.orig_attr.device_cap_flags;
  all.phys_port_cnt_ex = all.orig_attr.phys_port_cnt;
  CopySized(all, attributes, size);
  return 0;
}

int QueryPortEx(ibv_context* context, std::uint8_t port, ibv_port_attr* attributes,
                std::size_t size) {
  return AskPort(context, port, [&](const Port& found) {
    CopySized(Describe(found), attributes, size);
    return 0;
  });
}

int QueryPort(ibv_context* context, uint8_t port, ibv_port_attr* attributes) {
  return QueryPortEx(context, port, attributes, sizeof *attributes);
}

int QueryPortSpeed(ibv_context* context, uint32_t port, uint64_t* hundreds_of_mbps) {
  constexpr double kOneSdrLane = 2.5;  // As ibv_query_port shows a port whose rate is not known.
  return AskPort(context, port, [&](const Port& found) {
    const double gbps = IsActive(found) ? found.rate_gbps.value_or(kOneSdrLane) : 0;
    *hundreds_of_mbps = static_cast<std::uint64_t>(gbps * 10);
    return 0;
  });
}

int QueryGidEx(ibv_context* context, uint32_t port, uint32_t index, ibv_gid_entry* entry) {
  return AskPort(context, port, [&](const Port& found) {
    if (const int error = CheckGidIndex(found, index)) return error;
    *entry = Describe(Context::Of(context).adapter, found, *GidAt(found, index));
    return 0;
  });
}

int QueryGid(ibv_context* context, uint8_t port, int index, ibv_gid* gid) {
  ibv_gid_entry entry{};
  const int error = QueryGidEx(context, port, static_cast<std::uint32_t>(index), &entry);
  if (error != 0 && error != ENODATA) return -1;
  *gid = entry.gid;
  return 0;
}

ssize_t QueryGidTable(ibv_context* context, ibv_gid_entry* entries, size_t room) {
  const Adapter& adapter = Context::Of(context).adapter;
  const Lock lock = adapter.engine.Enter();
  if (!adapter.present) return -Report(EIO);
  std::size_t count = 0;
  for (const Port& port : adapter.ports) {
    for (const GidEntry& entry : port.gids) {
      if (count == room) return -Report(EINVAL);
      entries[count++] = Describe(adapter, port, entry);
    }
  }
  return static_cast<ssize_t>(count);
}

int QueryPkey(ibv_context* context, uint8_t port, int index, __be16* pkey) {
  const int error = AskPort(context, port, [&](const Port& found) {
    if (index < 0 || index >= SlotsFor(found.pkeys)) return ENOENT;
    const PkeyEntry* entry = PkeyAt(found, static_cast<std::uint32_t>(index));
    *pkey = entry != nullptr ? htobe16(entry->pkey.value) : 0;
    return 0;
  });
  return error != 0 ? -1 : 0;
}

int GetPkeyIndex(ibv_context* context, uint8_t port, __be16 pkey) {
  int index = -1;
  AskPort(context, port, [&](const Port& found) {
    const auto entry = std::ranges::find(found.pkeys, Pkey{be16toh(pkey)}, &PkeyEntry::pkey);
    if (entry == found.pkeys.end()) return ENOENT;
    index = entry->index;
    return 0;
  });
  return index;
}

}  // namespace portcap::fabric::verbs
