#include "portcap/fabric/hub/protocol.h"

#include <type_traits>

namespace portcap::fabric::hub {
namespace {

// Walks a message's fields, and either writes or reads each, so that a layout is stated once.
class Layout {
 public:
  explicit Layout(Bytes& out) : out_(&out) {}
  explicit Layout(ByteView in) : in_(in) {}

  template <typename... Fields>
  void operator()(Fields&... fields) {
    (Lay(fields), ...);
  }

  bool ReadExactly() const { return valid_ && in_.empty(); }

 private:
  // clang-format off
  void Lay(Hello& m)         { (*this)(m.version); }
  void Lay(Attach& m)        { (*this)(m.host, m.shares); }
  void Lay(CloseChannel& m)  { (*this)(m.channel); }
  void Lay(Command& m)       { (*this)(m.channel, m.room, m.request); }
  void Lay(CreateQp& m)      { (*this)(m.device, m.iwarp); }
  void Lay(SetMembership& m) { (*this)(m.qp, m.port, m.group, m.member); }
  void Lay(Change& m)        { (*this)(m.kind, m.host, m.target); }
  void Lay(SetFaults& m)     { (*this)(m.wire, m.faults); }
  void Lay(MoveQp& m)        { (*this)(m.qp, m.state); }
  void Lay(DestroyQp& m)     { (*this)(m.qp); }
  void Lay(Packet& m)        { (*this)(m.local, m.port, m.path, m.segment_size); }
  void Lay(SharedPacket& m)  { (*this)(m.packet, m.slot, m.size); }
  void Lay(Return& m)        { (*this)(m.slot); }
  void Lay(Shelf& m)         { (*this)(m.number); }
  void Lay(Answer& m)        { (*this)(m.error, m.number, m.reply); }
  void Lay(Welcome& m)       { (*this)(m.port_options, m.verbs_options); }
  void Lay(HostChanged& m)      { (*this)(m.snapshot); }
  void Lay(Readiness& m)     { (*this)(m.channel, m.ready); }
  void Lay(ReportQp& m)      { (*this)(m.qp, m.report); }
  void Lay(ShowQp& m)        { (*this)(m.qp, m.summary); }
  void Lay(QpSummary& v)     { (*this)(v.type, v.state, v.port, v.peer, v.first_send_psn); }
  void Lay(QpNotification& m) { (*this)(m.qp, m.event); }
  void Lay(QpMoved& v)       { (*this)(v.state, v.depths.outgoing, v.depths.incoming); }
  void Lay(StreamOpened& v)  { (*this)(v.handover, v.segment_size); }
  void Lay(Credit& v)        { (*this)(v.amount); }
  void Lay(Refusal& v)       { (*this)(v.port); }
  void Lay(Probe& v)         { (*this)(v.destination); }
  void Lay(FindRoute& m)     { (*this)(m.qp, m.destination); }
  void Lay(MemberGone& m)    { (*this)(m.member); }
  void Lay(Finding& m)       { (*this)(m.check, m.program, m.what); }

  void Lay(Error& v)         { (*this)(v.code, v.cause, v.remedy, v.os_error); }
  void Lay(QpName& v)        { (*this)(v.device, v.number); }
  void Lay(PortOptions& v)   { (*this)(v.xrc, v.lax_read_sink, v.maker, v.limits); }
  void Lay(Maker& v)         { (*this)(v.vendor_id, v.part_id, v.hardware_version); }
  void Lay(QueueLimits& v)   { (*this)(v.work_requests, v.sges, v.inline_data, v.cq_entries); }
  void Lay(VerbsOptions& v)  { (*this)(v.checks, v.jitter_seed, v.memory_lock); }
  void Lay(Destination& v)   { (*this)(v.port, v.path, v.qp, v.mtu); }
  void Lay(Gid& v)           { (*this)(v.bytes); }
  // clang-format on

  void Lay(iwarp::Handover& v) { (*this)(v.crc, v.connector, v.rtr.send, v.rtr.write, v.rtr.read); }
  void Lay(Faults& v) { (*this)(v.drop, v.duplicate, v.reorder, v.delay, v.from, v.larger_than); }

  void Lay(ib::PathRecord& v) {
    (*this)(v.local_gid, v.remote_gid, v.local_lid, v.remote_lid, v.pkey.value, v.flow_label,
            v.traffic_class, v.hop_limit, v.service_level, v.mtu, v.rate, v.packet_lifetime,
            v.global, v.gid_type, v.netdev);
  }

  template <typename Empty>
    requires std::is_empty_v<Empty>
  void Lay(Empty& /*message*/) {}

  // Of these, every pattern of bits is a value.
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  void Lay(Number& number) {
    Raw(WritableBytesOf(number));
  }
  void Lay(Duration& duration) { Raw(WritableBytesOf(duration)); }
  void Lay(decltype(Gid::bytes)& bytes) { Raw(WritableBytesOf(bytes)); }

  void Lay(bool& flag) { flag = Bounded(flag ? 1 : 0, 1) == 1; }

  void Lay(Change::Kind& kind) {
    constexpr auto kLast = static_cast<std::size_t>(Change::Kind::kResumeHost);
    kind = static_cast<Change::Kind>(Bounded(static_cast<std::size_t>(kind), kLast));
  }

  template <NamedEnum Enum>
  void Lay(Enum& value) {
    auto number = static_cast<int>(value);
    Lay(number);
    const std::optional<Enum> named = FromNumber<Enum>(number);
    valid_ = valid_ && named;
    value = named.value_or(value);
  }

  void Lay(std::string& text) { LayRun(text); }
  void Lay(Bytes& bytes) { LayRun(bytes); }

  template <typename Run>
  void LayRun(Run& run) {
    run.resize(Count(run.size()));
    Raw(std::as_writable_bytes(std::span(run)));
  }

  template <typename Item>
  void Lay(std::vector<Item>& items) {
    items.resize(Count(items.size()));
    for (Item& item : items) Lay(item);
  }

  template <typename Key, typename Value>
  void Lay(std::map<Key, Value>& map) {
    std::vector<std::pair<Key, Value>> entries(map.begin(), map.end());
    entries.resize(Count(entries.size()));
    for (auto& [key, value] : entries) (*this)(key, value);
    map = {entries.begin(), entries.end()};
  }

  template <typename Value>
  void Lay(std::optional<Value>& value) {
    bool present = value.has_value();
    Lay(present);
    if (present) Lay(value ? *value : value.emplace());
  }

  template <typename... Kinds>
  void Lay(std::variant<Kinds...>& message) {
    const std::size_t kind = Bounded(message.index(), sizeof...(Kinds) - 1);
    std::size_t place = 0;
    if (kind != message.index()) ((place++ == kind ? void(message = Kinds{}) : void()), ...);
    std::visit([this](auto& chosen) { this->Lay(chosen); }, message);
  }

  // Each item takes at least a byte, so no frame makes us allocate much more than its own size.
  std::size_t Count(std::size_t count) { return Bounded(count, out_ ? count : in_.size()); }

  std::size_t Bounded(std::size_t value, std::size_t most) {
    auto number = static_cast<std::uint32_t>(value);
    Lay(number);
    valid_ = valid_ && number <= most;
    return valid_ ? number : 0;
  }

  void Raw(std::span<std::byte> bytes) {
    if (out_ != nullptr) {
      out_->insert(out_->end(), bytes.begin(), bytes.end());
    } else if (bytes.size() <= in_.size()) {
      std::ranges::copy(in_.first(bytes.size()), bytes.begin());
      in_ = in_.subspan(bytes.size());
    } else {
      valid_ = false;
    }
  }

  Bytes* out_ = nullptr;
  ByteView in_;
  bool valid_ = true;
};

}  // namespace

// A packet's content travels beside its fields, so that it is never copied.
template <typename Message>
Frame Encode(Message message) {
  constexpr std::size_t kUsualSize = 128;
  Frame frame;
  frame.fields.reserve(kUsualSize);
  Layout{frame.fields}(message);
  if (auto* packet = std::get_if<Packet>(&message)) frame.content = std::move(packet->content);
  return frame;
}

template <typename Message>
std::optional<Message> Decode(Frame frame) {
  Message message;
  Layout layout{ByteView(frame.fields)};
  layout(message);
  auto* packet = std::get_if<Packet>(&message);
  if (!layout.ReadExactly() || (packet == nullptr && !frame.content.empty())) return std::nullopt;
  if (packet != nullptr) packet->content = std::move(frame.content);
  return message;
}

template Frame Encode(ToHub);
template Frame Encode(ToProcess);
template std::optional<ToHub> Decode(Frame);
template std::optional<ToProcess> Decode(Frame);

}  // namespace portcap::fabric::hub
