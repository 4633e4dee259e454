#pragma once

#include <string>
#include <string_view>

#include "portcap/addr/host.h"
#include "portcap/cma/settings.h"

namespace portcap::differential {

// A port under test, and the shell commands that work it.
struct Column {
  std::string_view name;
  std::string_view port;
  std::string_view link;
  cma::DeviceSettings settings;  // As its driver has them.
  std::string_view plug;         // Adds the device, on the Ethernet link e0.
  std::string_view unplug;
  std::string_view port_down;
  std::string_view port_up;
};

const std::vector<Column>& Columns();

// The guest's network, built around one column's port. The fixture takes it down.
class Rig {
 public:
  enum class Cabling { kSingle, kBonded };

  Rig(const Column& column, Cabling cabling);

  const Column& column() const { return column_; }
  const Host& host() const { return host_; }  // As it was when the device last appeared.
  const Port& port() const { return *FindPort(host_.table, column_.port); }
  bool iwarp() const { return port().Has(Cap::kIwCm); }

  // A name from scripts/README.md, or an IP address.
  Address AddressNamed(std::string_view name) const;

  void SetPlugged(bool plugged);
  void SetPortUp(bool up);
  void FailOver();

  // Undoes the above.
  void Mend();

 private:
  void AwaitAddresses();

  const Column& column_;
  Host host_;
  bool plugged_ = false;
  bool up_ = true;
};

}  // namespace portcap::differential
