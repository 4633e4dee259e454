#pragma once

#include <map>
#include <string>

#include "portcap/addr/host.h"
#include "portcap/base/json.h"
#include "portcap/capabilities/events.h"

namespace portcap::cli {

// An event, in each of the forms that `portcap watch` gives it.
struct EventReport {
  // As of now. `host` shows the event, and perhaps later ones.
  EventReport(PortEvent what, const Host& host);

  std::string Line() const;  // Printable.
  void Describe(Json& json) const;
  std::map<std::string, std::string> Variables() const;  // One that does not apply is empty.

  PortEvent event;
  std::string time;
  std::optional<std::string> reason;  // Why a port is down, if it still is.
};

// "it is down", "eth0 has no carrier" and the like. Empty for a port that is up.
std::optional<std::string> WhyNotUp(const Port& port, const Host& host);

}  // namespace portcap::cli
