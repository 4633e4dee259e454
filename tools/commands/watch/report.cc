#include "portcap/tools/commands/watch/report.h"

#include <fmt/core.h>

#include <ctime>

#include "portcap/base/printable.h"
#include "portcap/base/text.h"
#include "portcap/tools/common/console.h"

namespace portcap::cli {
namespace {

// RFC 3339, in UTC, so that the lines of many hosts sort together.
std::string TimeNow() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  tm parts{};
  std::array<char, 32> text{};
  strftime(text.data(), text.size(), "%FT%T", gmtime_r(&now.tv_sec, &parts));
  return fmt::format("{}.{:03}Z", text.data(), now.tv_nsec / 1'000'000);
}

std::string Digits(std::optional<int> number) { return number ? std::to_string(*number) : ""; }

std::string Details(const PortEvent& event) {
  if (const auto& entry = event.gid) {
    return fmt::format("index {}: {}{}{}", entry->index, entry->gid.ToString(),
                       entry->type ? fmt::format(", {}", NameOf(*entry->type)) : "",
                       entry->netdev ? ", on " + *entry->netdev : "");
  }
  if (const auto& entry = event.pkey) {
    return fmt::format("index {}: {}, {} member", entry->index, entry->pkey.ToString(),
                       entry->pkey.full_member() ? "full" : "limited");
  }
  if (event.type == PortEventType::kLidChanged) {
    return fmt::format(
        "LID {}, {}", event.lid.value_or(0),
        event.sm_lid > 0 ? "subnet manager at " + Digits(event.sm_lid) : "no subnet manager");
  }
  return Join(event.netdevs, ", ");
}

Colour ColourOf(PortEventType type) {
  if (type == PortEventType::kPortUp) return Colour::kGreen;
  const bool loss = type == PortEventType::kPortDown || type == PortEventType::kDeviceRemoved;
  return loss ? Colour::kRed : Colour::kNone;
}

}  // namespace

std::optional<std::string> WhyNotUp(const Port& port, const Host& host) {
  if (IsUp(port, host.links)) return std::nullopt;
  if (const Link* link = CarrierOf(port, host.links)) {
    if (!link->up) return link->name + " is set down";
    if (link->carrier == false) return link->name + " has no carrier";
  }
  if (!port.state) return "its state cannot be read";
  if (port.state == PortState::kInit && port.Has(Cap::kIbSa))
    return "it waits for a subnet manager";
  return fmt::format("its state is {}{}", NameOf(*port.state),
                     port.physical_state ? fmt::format(" ({})", NameOf(*port.physical_state)) : "");
}

EventReport::EventReport(PortEvent what, const Host& host)
    : event(std::move(what)), time(TimeNow()) {
  const Port* port = FindPort(host.table, event.Name());
  if (event.type == PortEventType::kPortDown && port != nullptr) reason = WhyNotUp(*port, host);
}

std::string EventReport::Line() const {
  const std::string type = fmt::format("{:14}", NameOf(event.type));
  const std::string line =
      fmt::format("{}  {:10}  {}  {}", time, Printable(event.Name()),
                  Paint(type, ColourOf(event.type)), Printable(reason.value_or(Details(event))));
  return std::string(Trim(line)) + "\n";
}

void EventReport::Describe(Json& json) const {
  json.Derived("time", time);
  json.Derived("event", event.type);
  json.Derived("name", event.Name());
  json.Derived("device", event.device);
  json.Derived("port", event.port);
  json.Derived("netdevs", event.netdevs);
  json.Derived("reason", reason);
  json.Member("gid", [&] {
    if (!json.Present(event.gid.has_value())) return;
    json.Derived("index", event.gid->index);
    json.Derived("gid", event.gid->gid);
    json.Derived("type", event.gid->type);
    json.Derived("netdev", event.gid->netdev);
  });
  json.Member("pkey", [&] {
    if (!json.Present(event.pkey.has_value())) return;
    json.Derived("index", event.pkey->index);
    json.Derived("value", event.pkey->pkey);
    json.Derived("full_member", event.pkey->pkey.full_member());
  });
  json.Derived("lid", event.lid);
  json.Derived("sm_lid", event.sm_lid);
}

std::map<std::string, std::string> EventReport::Variables() const {
  const auto& gid = event.gid;
  const auto& pkey = event.pkey;
  return {{"PORTCAP_EVENT", std::string(NameOf(event.type))},
          {"PORTCAP_TIME", time},
          {"PORTCAP_NAME", event.Name()},
          {"PORTCAP_DEVICE", event.device},
          {"PORTCAP_PORT", Digits(event.port)},
          {"PORTCAP_NETDEVS", Join(event.netdevs, " ")},
          {"PORTCAP_REASON", reason.value_or("")},
          {"PORTCAP_GID", gid ? gid->gid.ToString() : ""},
          {"PORTCAP_GID_INDEX", gid ? Digits(gid->index) : ""},
          {"PORTCAP_GID_TYPE", gid && gid->type ? std::string(NameOf(*gid->type)) : ""},
          {"PORTCAP_PKEY", pkey ? pkey->pkey.ToString() : ""},
          {"PORTCAP_PKEY_INDEX", pkey ? Digits(pkey->index) : ""},
          {"PORTCAP_LID", Digits(event.lid)},
          {"PORTCAP_SM_LID", Digits(event.sm_lid)}};
}

}  // namespace portcap::cli
