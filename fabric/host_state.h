#pragma once

#include <memory>
#include <set>
#include <string>

#include "portcap/fabric/description.h"

namespace portcap::fabric {

// A host, and what changes have made of it.
class HostState {
 public:
  explicit HostState(Host described) : whole_(std::move(described)) {}

  // The change is valid for this host. One that has nothing to do does nothing.
  void Apply(const Change& change);

  // As programs on it see it.
  std::shared_ptr<const Host> Show() const;

  // Those of removed devices too: their cables are still there.
  const std::vector<Port>& ports() const { return whole_.table.ports; }
  bool IsPresent(const Port& port) const { return !removed_.contains(port.device.name); }
  bool silent() const { return silent_; }

 private:
  void SetLink(std::string_view port_name, bool up);
  void Restore(const std::string& device);

  Host whole_;
  std::set<std::string> removed_;
  bool silent_ = false;
  std::map<std::string, int> sm_lids_;  // By port name: what each shows while it is up.
};

}  // namespace portcap::fabric
