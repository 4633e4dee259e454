#include "portcap/tests/differential/generator.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/base/text.h"

namespace portcap::differential {
namespace {

constexpr std::size_t kMaxIds = 7;

const std::initializer_list<std::string_view> kKinds = {"ps=tcp",
                                                        "ps=udp",
                                                        "ps=ipoib",
                                                        "ps=ib type=rc",
                                                        "ps=ib type=ud",
                                                        "ps=ib type=uc",
                                                        "ps=ib type=xrc_send",
                                                        "ps=ib type=xrc_recv"};

bool IsGid(std::string_view address) { return address.find("gid") != std::string_view::npos; }

}  // namespace

Generator::Generator(const Rig& rig, std::uint64_t seed) : rig_(rig), random_(seed) {
  usual_kind_ = Chance(rig.iwarp() ? 90 : 55) ? "ps=tcp" : Pick(kKinds);
  usual_address_ = Pick({"v4", "v4", "v4", "v6", "v6", "link_local"});
  if (rig.port().Has(Cap::kTechIb) && Chance(35)) usual_address_ = Pick({"gid", "gid", "full"});
}

std::string Generator::Pick(Choices choices) {
  return std::string(std::data(choices)[random_() % choices.size()]);
}

std::string Generator::Maybe(unsigned percent, std::string_view key, Choices values) {
  return Chance(percent) ? fmt::format(" {}={}", key, Pick(values)) : "";
}

Step Generator::Next() {
  while (true) {
    Step step = Step::Parse(Propose());
    if (!step.verb.empty() && IsSafe(step)) return step;
  }
}

std::string Generator::Propose() {
  if (Chance(holding_ ? 20 : 4)) return holding_ ? "read" : "hold";
  if (holding_ && !rig_.iwarp() && Chance(15)) return "get_event" + Maybe(50, "on", {"2"});
  if (ids_.size() < 2 || (ids_.size() < kMaxIds && Chance(7))) return Create();
  if (!groups_.empty() && Chance(4)) return "leave " + groups_[random_() % groups_.size()];
  const auto& [name, id] = *std::next(ids_.begin(), static_cast<long>(random_() % ids_.size()));
  if (Chance(10)) return "inspect " + name;
  if (Chance(82)) return Advance(name, id);
  const std::string line = Meddle(name);
  return line.empty() ? line : line + Maybe(4, "on", {"1", "2"});
}

std::string Generator::Create() {
  std::string line =
      fmt::format("create i{} {}", ++names_, Chance(88) ? usual_kind_ : Pick(kKinds));
  line += Maybe(40, "on", {"2"});
  return line + Maybe(1, "uid", {"0"});
}

// Empty if the id has nothing to do but wait.
std::string Generator::Advance(const std::string& name, const Id& id) {
  switch (id.stage) {
    case Stage::kIdle:
      if (Chance(12)) return Option(name);
      return id.serves || Chance(10) ? Bind(name, Chance(10)) : Resolve(name, Chance(8));
    case Stage::kBound:
      if (id.serves) return "listen " + name + Maybe(30, "backlog", {"1", "2", "2000"});
      return Resolve(name, Chance(8));
    case Stage::kAddressed:
      if (id.kind != "ps=tcp" && Chance(25)) return Join(name);
      return Chance(6) ? "set_path " + name : "resolve_route " + name;
    case Stage::kRouted:
      return "connect " + name + Parameters();
    case Stage::kRequested:
      return Chance(85) ? "accept " + name + Parameters()
                        : "reject " + name + Maybe(60, "data", {"1", "136", "148", "149"});
    case Stage::kAnswered:
      return Chance(88) ? "accept " + name + " valid=0" : "reject " + name;
    case Stage::kConnected:
      return Chance(50) ? Pick({"disconnect ", "disconnect ", "inspect ", "destroy "}) + name : "";
    case Stage::kOver:
      return Pick({"disconnect ", "destroy ", "destroy "}) + name;
    case Stage::kListening:
    case Stage::kWaiting:
    case Stage::kConnecting:
    case Stage::kAccepted:
      break;
  }
  return "";
}

std::string Generator::Meddle(const std::string& name) {
  const std::string verb =
      Pick({"bind",        "resolve",      "resolve_route", "listen",     "connect",
            "accept",      "reject",       "disconnect",    "notify",     "set_option",
            "set_option",  "set_path",     "join",          "migrate",    "query",
            "query_route", "init_qp_attr", "destroy",       "get_option", "close"});
  std::string line = verb + " " + name;
  if (verb == "bind") return Bind(name, true);
  if (verb == "resolve") return Resolve(name, true);
  if (verb == "set_option") return Option(name);
  if (verb == "join") return Join(name);
  if (verb == "close") return Chance(40) ? "close on=" + Pick({"1", "2"}) : "";
  if (verb == "connect") return line + Parameters();
  if (verb == "accept") return line + (Chance(50) ? Parameters() : " valid=0");
  if (verb == "reject") return line + Maybe(40, "reason", {"28", "35", "8"});
  if (verb == "resolve_route") return line + Maybe(20, "ms", {"0"});
  if (verb == "notify") return line + Maybe(30, "event", {"0", "1"});
  if (verb == "set_path") return line + Maybe(30, "flags", {"0", "0x2f"});
  if (verb == "query_route") return line + Maybe(60, "out", {"199", "200", "204", "300"});
  if (verb == "init_qp_attr") return line + Maybe(90, "state", {"1", "2", "3", "4", "6", "7"});
  if (verb == "migrate")
    return fmt::format("{} from={} on={}", line, ids_.at(name).channel, Pick({"1", "2"}));
  if (verb != "query") return line;
  const std::string what = Maybe(100, "what", {"addr", "path", "gid", "4"});
  return line + what + Maybe(60, "out", {"7", "8", "79", "80", "271", "272", "440"});
}

std::string Generator::AnyAddress() {
  return Pick({"v4",        "v4",        "second",      "v6",         "link_local", "unscoped",
               "any4",      "any6",      "loop4",       "loop6",      "silent4",    "silent6",
               "unrouted4", "unrouted6", "plain",       "other_port", "full",       "gid",
               "any_gid",   "loop_gid",  "unrouted_gid"});
}

std::string Generator::IbDetails() {
  const bool datagram = usual_kind_ == "ps=udp";
  const std::string prefix = Chance(90) ? (datagram ? "udp" : "tcp") : Pick({"ib", "udp", "7"});
  return " prefix=" + prefix + Maybe(8, "pkey", {"0x8001", "0x7fff", "0x8003"});
}

std::string Generator::Bind(const std::string& name, bool wild) {
  std::string address = wild ? AnyAddress() : usual_address_;
  if (!wild && Chance(30)) address = IsGid(address) ? "any_gid" : Pick({"any4", "any6", "any6"});
  const std::string verb = !IsGid(address) && Chance(30) ? "bind_ip" : "bind";
  const std::string port = Pick({"p1", "p1", "p2", "p3", "0"});
  return fmt::format("{} {} at={}@{}{}", verb, name, address, port,
                     IsGid(address) ? IbDetails() : "");
}

std::string Generator::Resolve(const std::string& name, bool wild) {
  std::vector<std::string> places;
  for (const auto& [other, id] : ids_) {
    if (id.stage == Stage::kListening) places.push_back(id.place);
  }
  if (places.empty() && Chance(85)) return "";
  std::string to = places.empty() ? usual_address_ + "@p1" : places[random_() % places.size()];
  if (wild) to = AnyAddress() + to.substr(to.find('@'));
  std::string line =
      fmt::format("{} {} to={}", !IsGid(to) && Chance(30) ? "resolve_ip" : "resolve", name, to);
  if (Chance(25)) {
    line += " from=" + (wild ? AnyAddress() : usual_address_);
    line += Pick({"", "", "@p4", "@p5"});
  }
  return line + (IsGid(line) ? IbDetails() : Maybe(5, "flowinfo", {"0x0a812345"}));
}

std::string Generator::Join(const std::string& name) {
  const std::string group = Pick({"239.1.2.3", "239.1.2.4", "ff0e::7", "any4", "group_gid"});
  const std::string line = fmt::format(" {} at={} group=g{}", name, group, ++names_);
  return Chance(30) ? "join_ip" + line : "join" + line + Maybe(30, "flags", {"1", "1", "2"});
}

std::string Generator::Option(const std::string& name) {
  const std::string option = Pick({"tos", "reuseaddr", "reuseaddr", "afonly", "ack_timeout", "4"});
  const bool flag = option == "reuseaddr" || option == "afonly";
  const std::string value = flag ? Pick({"0", "1", "1"}) : Pick({"0", "14", "20", "32", "184"});
  return fmt::format("set_option {} option={} value={}{}", name, option, value,
                     Maybe(5, "size", {"0", "2", "8"}));
}

std::string Generator::Parameters() {
  std::string text = Chance(90)
                         ? Maybe(70, "data", {"1", "17", "56"})
                         : Maybe(100, "data", {"57", "92", "136", "180", "196", "251", "255"});
  for (const std::string_view key : {"resources", "depth"}) {
    text += Chance(97) ? Maybe(60, key, {"1", "4", "16", "128"}) : Maybe(100, key, {"129", "255"});
  }
  for (const std::string_view key : {"retry", "rnr"}) text += Maybe(40, key, {"1", "6", "7", "9"});
  for (const std::string_view key : {"flow", "srq"}) text += Maybe(25, key, {"1", "2"});
  for (const std::string_view key : {"vendor", "modifier", "qkey"}) {
    text += Maybe(15, key, {"0x15b3", "0xfedcba98"});
  }
  return text;
}

// A socket that is tied to the link cannot answer a loopback address, and nor can IPv6's reset.
bool Generator::GetsNoAnswer(const Id& id) const {
  if (id.loopback.empty()) return false;
  const auto has_listener = [&](std::string_view address) {
    return std::ranges::any_of(ids_, [&](const auto& other) {
      return other.second.listens_at == address && other.second.port == id.peer_port;
    });
  };
  if (id.peer == "link_local" || has_listener("any")) return true;
  return id.loopback == "loop6" && id.peer != "loop6" && !has_listener(id.peer);
}

bool Generator::SharesPortWithIp(std::string_view place) const {
  const std::string_view port = place.substr(place.find('@') + 1);
  return std::ranges::any_of(ids_, [&](const auto& other) {
    return other.second.port == port && other.second.has_tried_ip;
  });
}

bool Generator::CanConnect(const Id& id) const {
  if (rig_.iwarp()) return (id.port.empty() || id.port != id.peer_port) && !GetsNoAnswer(id);
  constexpr std::array<std::string_view, 6> kOnTheLink = {"",   "v4",         "second",
                                                          "v6", "link_local", "unscoped"};
  return rig_.column().name != "rxe" || std::ranges::count(kOnTheLink, id.peer) > 0;
}

// docs/differences.md lists the steps that this keeps out, and what Linux does with them.
bool Generator::IsSafe(const Step& step) const {
  const auto dialling = [&](const auto& entry) {
    return rig_.iwarp() && entry.second.stage == Stage::kConnecting;
  };
  if (step.verb == "close") return std::ranges::none_of(ids_, dialling);
  const auto id = ids_.find(step.subject);
  if (id == ids_.end()) return true;
  if (step.verb == "inspect" || step.verb.starts_with("query")) {
    return !rig_.iwarp() || !(id->second.refused || (holding_ && dialling(*id)));
  }
  if (step.Text("to").starts_with("unscoped")) return rig_.iwarp() || !id->second.routed;
  if (step.verb == "bind" && IsGid(step.Text("at"))) return !SharesPortWithIp(step.Text("at"));
  if (step.verb == "resolve_route")
    return rig_.iwarp() || !IsGid(id->second.peer) || !id->second.has_tried_ip;
  if (step.verb == "connect") return CanConnect(id->second);
  if (step.verb == "migrate") return !holding_ || id->second.stage != Stage::kListening;
  if (step.verb == "destroy" || step.verb == "disconnect") return !dialling(*id);
  const Stage stage = id->second.stage;
  const bool unanswered = stage == Stage::kConnecting || stage == Stage::kAccepted;
  return !unanswered || (step.verb != "accept" && step.verb != "reject");
}

void Generator::Observe(const Step& step, const Outcome& outcome) {
  if (step.verb == "hold" || step.verb == "read") holding_ = step.verb == "hold";
  if (ids_.contains(step.subject)) ObserveAttempt(step, ids_.at(step.subject));
  if (step.verb == "close") {
    std::erase_if(ids_, [&](const auto& id) { return id.second.channel == step.Number("on"); });
  } else if (!step.subject.empty() && outcome.at(0).error == 0) {
    ObserveSuccess(step);
  } else if (ids_.contains(step.subject) && step.verb != "inspect" && Chance(25)) {
    Stage& stage = ids_.at(step.subject).stage;  // It may be stuck.
    if (stage == Stage::kRouted || stage == Stage::kAddressed || stage == Stage::kBound ||
        stage == Stage::kRequested || stage == Stage::kAnswered) {
      stage = Stage::kOver;
    }
  }
  for (const Record& record : outcome) {
    if (record.event) ObserveEvent(record);
  }
}

// A bind or a lookup that fails may still leave its source, or its link, in the id.
void Generator::ObserveAttempt(const Step& step, Id& id) {
  if (step.Text("from").starts_with("loop")) id.loopback = step.Text("from").substr(0, 5);
  for (const std::string_view address : {step.Text("at"), step.Text("from"), step.Text("to")}) {
    if (!address.empty() && !IsGid(address)) id.has_tried_ip = true;
  }
}

void Generator::ObserveSuccess(const Step& step) {
  static const std::map<std::string_view, Stage> stages = {
      {"bind", Stage::kBound},         {"bind_ip", Stage::kBound},
      {"listen", Stage::kListening},   {"resolve", Stage::kWaiting},
      {"resolve_ip", Stage::kWaiting}, {"resolve_route", Stage::kWaiting},
      {"set_path", Stage::kWaiting},   {"connect", Stage::kConnecting},
      {"accept", Stage::kAccepted},    {"reject", Stage::kOver}};
  const std::string& verb = step.verb;
  if (verb == "create") {
    const bool served = std::ranges::any_of(ids_, [](const auto& id) { return id.second.serves; });
    ids_[step.subject] = {.kind = fmt::format("ps={}", step.Text("ps")),
                          .place = usual_address_ + "@" + step.subject,
                          .serves = !served || Chance(15),
                          .channel = step.Number("on", 1)};
  }
  if (verb == "destroy") ids_.erase(step.subject);
  if (verb.starts_with("join")) groups_.emplace_back(step.Text("group"));
  if (!ids_.contains(step.subject)) return;

  Id& id = ids_.at(step.subject);
  if (stages.contains(verb)) id.stage = stages.at(verb);
  if (verb == "accept" && step.Text("valid") == "0") id.stage = Stage::kConnected;
  if (verb == "migrate") id.channel = step.Number("on");
  if (verb == "resolve_route") id.routed = true;
  if (verb == "listen") id.listens_at = id.address;
  ObserveAddresses(step, id);
}

// After a step that succeeded. The ports that lookups give as their source are never listened on.
void Generator::ObserveAddresses(const Step& step, Id& id) {
  const bool binds = step.verb.starts_with("bind");
  const std::string_view text = step.Text(binds ? "at" : "to");
  const std::size_t at = text.find('@');
  if (at == std::string_view::npos) return;
  const std::string address(text.substr(0, at));
  const std::string port(text.substr(at + 1));
  if (binds) {
    id.port = port;
    if (address.starts_with("any")) return;
    id.address = address;
    id.place = address + "@" + step.subject;
    if (address.starts_with("loop")) id.loopback = address;
  } else {
    id.peer = address;
    id.peer_port = ids_.contains(port) ? ids_.at(port).port : port;
  }
}

void Generator::ObserveEvent(const Record& record) {
  using enum CmEventType;
  static const std::map<CmEventType, Stage> stages = {
      {kAddrResolved, Stage::kAddressed},   {kAddrError, Stage::kBound},
      {kRouteResolved, Stage::kRouted},     {kConnectRequest, Stage::kRequested},
      {kConnectResponse, Stage::kAnswered}, {kEstablished, Stage::kConnected}};
  if (record.event == kMulticastJoin || record.event == kMulticastError) return;
  Id& id = ids_[record.subject];
  id.channel = record.channel;
  if (record.event == kRejected || record.event == kConnectError) id.refused = true;
  // An event that was held back may be older than what has been done to its id since.
  const Stage stage = stages.contains(*record.event) ? stages.at(*record.event) : Stage::kOver;
  const bool settled = id.stage == Stage::kConnecting || id.stage == Stage::kListening;
  if (!settled || stage > Stage::kConnecting) id.stage = stage;
}

}  // namespace portcap::differential
