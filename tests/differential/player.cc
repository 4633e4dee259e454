#include "portcap/tests/differential/player.h"

#include <gtest/gtest.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <rdma/rdma_user_cm.h>

#include <thread>

#include "portcap/base/blocking_io.h"
#include "portcap/base/text.h"

namespace portcap::differential {
namespace {

constexpr std::uint32_t kNobody = 0x7ffffff0;  // Neither an id nor a descriptor.
constexpr std::uint32_t kFirstMadeUpQp = 0x100;
constexpr Duration kMaxTimewait = std::chrono::seconds(5);

Layout LayoutOf(std::uint32_t command, const Step& step) {
  switch (command) {
    case RDMA_USER_CM_CMD_QUERY_ROUTE:
      return Layout::kRoute;
    case RDMA_USER_CM_CMD_QUERY:
      return step.Number("what") == RDMA_USER_CM_QUERY_PATH ? Layout::kPaths : Layout::kAddresses;
    case RDMA_USER_CM_CMD_INIT_QP_ATTR:
      return Layout::kQp;
    default:
      return Layout::kNone;
  }
}

// All that can be asked about an id.
Sequence QuestionsAbout(const std::string& id) {
  return {{"query_route", id},
          {"query", id, {{"what", "addr"}}},
          {"query", id, {{"what", "gid"}}},
          {"query", id, {{"what", "path"}}},
          {"init_qp_attr", id, {{"state", "init"}}},
          {"init_qp_attr", id, {{"state", "rtr"}}},
          {"init_qp_attr", id, {{"state", "rts"}}}};
}

// Returns the number that was there.
std::uint32_t Exchange(Bytes& reply, std::size_t offset, std::uint32_t number) {
  const std::span<std::byte> field = std::span(reply).subspan(offset);
  const auto old = Load<std::uint32_t>(field);
  std::ranges::copy(BytesOf(number).first(std::min(field.size(), sizeof number)), field.begin());
  return old;
}

}  // namespace

Player::Player(const Rig& rig, std::unique_ptr<Side> side, Duration timeout)
    : rig_(rig), side_(std::move(side)), timeout_(timeout) {}

// Linux holds up the end of an iWARP id until its request is answered, so those go last.
Player::~Player() {
  try {
    for (const auto& [name, held] : held_) {
      if (held.gone_at || held.connects || !held.owner.empty()) continue;
      Execute({"destroy", name});
    }
    side_->Settle();
    channels_.clear();
    side_->Settle();
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
}

Outcome Player::Play(const Step& step, const Outcome& expected) {
  ++steps_;
  Outcome outcome = Arrange(step) ? Outcome{} : Command(step, expected);
  side_->Settle();
  if (holding_) return outcome;

  const std::size_t results = outcome.size();
  const bool timewait = step.verb == "timewait";
  WaitUntil([&] {
    ReadEvents(outcome);
    if (timewait)
      std::ranges::move(std::exchange(timewait_exits_, {}), std::back_inserter(outcome));
    return outcome.size() >= expected.size();
  });
  // The ends of a TCP connection race, and so do timers. Otherwise each channel has one order.
  const bool by_id = rig_.iwarp() || timewait;
  std::multimap<std::pair<std::uint64_t, std::string>, Record> events;
  for (const Record& event : std::span(outcome).subspan(results)) {
    events.emplace(std::pair(event.channel, by_id ? event.subject : ""), event);
  }
  outcome.resize(results);
  for (auto& [key, event] : events) outcome.push_back(std::move(event));
  return outcome;
}

bool Player::Arrange(const Step& step) {
  const std::string& verb = step.verb;
  if (verb == "hold" || verb == "read") {
    holding_ = verb == "hold";
  } else if (verb == "pass") {
    timeout_ += side_->Pass(std::chrono::milliseconds(step.Number("ms")));
  } else if (verb == "timewait") {
    timeout_ += side_->Pass(kMaxTimewait);
  } else if (verb == "close") {
    const std::uint64_t channel = step.Number("on", 1);
    channels_.erase(channel);
    Retire([&](const std::string&, const Held& held) { return held.channel == channel; });
  } else if (verb == "destroy_qp") {
    qps_.erase(step.subject);
  } else if (verb == "plug" || verb == "unplug") {
    side_->SetPlugged(verb == "plug");
  } else if (verb == "port_up" || verb == "port_down") {
    side_->SetPortUp(verb == "port_up");
  } else if (verb == "fail_over") {
    side_->FailOver();
  } else {
    return false;
  }
  return true;
}

Outcome Player::Command(const Step& step, const Outcome& expected) {
  Outcome outcome;
  if (step.verb == "inspect") {
    for (const Step& question : QuestionsAbout(step.subject)) outcome.push_back(Execute(question));
    return outcome;
  }
  const bool event_due = step.verb == "get_event" && !expected.empty() && expected[0].event;
  WaitUntil([&] {
    do outcome = {Execute(step)};
    while (SetAside(outcome[0]));
    return !event_due || outcome[0].event;
  });
  return outcome;
}

Record Player::Execute(const Step& step) {
  const auto subject = held_.find(step.subject);
  const bool at_home = subject != held_.end() && !subject->second.gone_at;
  const std::uint64_t channel = step.Number("on", at_home ? subject->second.channel : 1);
  Channel& through = ChannelAt(channel);
  const Bytes request = Encode(step, rig_, *this);
  const auto header = Load<rdma_ucm_cmd_hdr>(request);
  Record record{header.cmd, channel, step.subject};
  record.reply.assign(header.out, kUntouched);
  record.error = through.Execute(request, record.reply);
  if (record.error != 0) return record;

  record.layout = LayoutOf(header.cmd, step);
  if (header.cmd == RDMA_USER_CM_CMD_GET_EVENT) {
    NoteEvent(record);
  } else {
    NoteReply(step, record);
  }
  if (step.Number("exact") == 0) HideStrayMac(record);
  aliases_.Apply(record, side_->device_index(), [&] { return PortsOf(record.subject); });
  return record;
}

void Player::NoteReply(const Step& step, Record& record) {
  const auto discount_timewait = [&] {
    const std::uint32_t exits = Find(step.subject).timewait_exits;
    Exchange(record.reply, 0, Load<std::uint32_t>(record.reply) - exits);
  };
  const auto subject_or_its_group = [&](const std::string& name, const Held& held) {
    return name == step.subject || held.owner == step.subject;
  };
  switch (record.command) {
    case RDMA_USER_CM_CMD_CREATE_ID: {
      const std::uint64_t space = step.Number("ps", RDMA_PS_TCP);
      const bool datagram =
          space == RDMA_PS_IB ? step.Number("type") == IBV_QPT_UD : space != RDMA_PS_TCP;
      held_[step.subject] = {Exchange(record.reply, 0, 0), record.channel, "", datagram};
      break;
    }
    case RDMA_USER_CM_CMD_JOIN_IP_MCAST:
    case RDMA_USER_CM_CMD_JOIN_MCAST:
      held_[std::string(step.Text("group", "group"))] = {Exchange(record.reply, 0, 0),
                                                         record.channel, step.subject, true};
      break;
    case RDMA_USER_CM_CMD_DESTROY_ID:
    case RDMA_USER_CM_CMD_LEAVE_MCAST:
      discount_timewait();
      Retire(subject_or_its_group);
      break;
    case RDMA_USER_CM_CMD_MIGRATE_ID:
      discount_timewait();
      for (auto& [name, held] : held_) {
        if (subject_or_its_group(name, held)) held.channel = record.channel;
      }
      break;
    case RDMA_USER_CM_CMD_CONNECT:
      Find(step.subject).connects = true;
      break;
    default:
      break;
  }
}

void Player::NoteEvent(Record& record) {
  const auto event = Load<rdma_ucm_event_resp>(record.reply);
  Exchange(record.reply, offsetof(rdma_ucm_event_resp, id), 0);
  record.event = static_cast<CmEventType>(event.event);
  if (record.event == CmEventType::kConnectRequest) {
    const bool datagram = event.param.conn.qp_num == 0 && !rig_.iwarp();
    held_["r" + std::to_string(++requests_)] = {event.id, record.channel, "", datagram};
  }
  const bool of_group =
      record.event == CmEventType::kMulticastJoin || record.event == CmEventType::kMulticastError;
  record.subject = "an unknown id";
  for (const auto& [name, held] : held_) {
    if (held.gone_at || held.number != event.id || held.owner.empty() == of_group) continue;
    record.subject = name;
    record.layout = held.datagram ? Layout::kDatagramEvent : Layout::kConnectionEvent;
  }
}

void Player::Retire(const std::function<bool(const std::string&, const Held&)>& which) {
  for (auto& [name, held] : held_) {
    if (!held.gone_at && which(name, held)) held.gone_at = steps_;
  }
}

// When TIMEWAIT_EXIT comes is a matter of the guest's speed, so only `timewait` reports it.
bool Player::SetAside(const Record& record) {
  if (record.event != CmEventType::kTimewaitExit) return false;
  ++Find(record.subject).timewait_exits;
  timewait_exits_.push_back(record);
  return true;
}

void Player::ReadEvents(Outcome& outcome) {
  for (const auto& [number, channel] : channels_) {
    while (IsReadable(channel->ready_fd())) {
      const Record record = Execute({"get_event", "", {{"on", std::to_string(number)}}});
      if (!SetAside(record)) outcome.push_back(record);
      if (record.error != 0) break;
    }
  }
}

void Player::WaitUntil(const std::function<bool()>& done) {
  const Deadline deadline(timeout_);
  while (!done() && !deadline.Passed()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
    side_->Settle();
  }
}

Player::Held& Player::Find(std::string_view name) {
  const auto found = held_.find(name);
  if (found == held_.end()) throw std::runtime_error("there is no " + std::string(name));
  return found->second;
}

Channel& Player::ChannelAt(std::uint64_t channel) {
  std::unique_ptr<Channel>& slot = channels_[channel];
  if (!slot) slot = side_->Open();
  return *slot;
}

// Numbers are reused in no promised order, so a stale one is sent only in the very next step.
std::uint32_t Player::Id(std::string_view name) {
  if (name == "nobody") return kNobody;
  const Held& held = Find(name);
  return held.gone_at && *held.gone_at + 1 < steps_ ? kNobody : held.number;
}

std::uint32_t Player::Handle(std::uint64_t channel) {
  return channels_.contains(channel) ? channels_.at(channel)->handle() : kNobody;
}

// A query for the harness's own use. One that fails gives zeros.
Bytes Player::Peek(std::string_view verb, std::string_view name) {
  Bytes reply(sizeof(rdma_ucm_query_addr_resp));
  const auto held = held_.find(name);
  if (held == held_.end() || held->second.gone_at) return reply;
  const Bytes request = Encode({std::string(verb), std::string(name)}, rig_, *this);
  std::ignore = ChannelAt(held->second.channel).Execute(request, reply);
  return reply;
}

Bytes Player::RouteOf(std::string_view name) { return Peek("query_route", name); }

PortPair Player::PortsOf(std::string_view name) { return Aliases::PortsIn(Peek("query", name)); }

std::uint16_t Player::PortNumber(std::string_view name) {
  if (held_.contains(name)) return PortsOf(name).source;
  if (name.starts_with('p'))
    return aliases_.FreshPort(ParseNumber<unsigned>(name.substr(1)).value());
  return ParseNumber<std::uint16_t>(name).value();
}

std::uint32_t Player::QpNumber(std::string_view name) {
  auto& qp = qps_[name.empty() ? std::to_string(steps_) : std::string(name)];
  if (!qp && rig_.iwarp()) qp = side_->CreateQp();
  if (!qp) qp = std::make_shared<std::uint32_t>(kFirstMadeUpQp + steps_);
  return *qp;
}

}  // namespace portcap::differential
