#pragma once

#include <map>
#include <string>
#include <vector>

#include "portcap/fabric/description.h"
#include "portcap/fabric/file/node.h"

namespace portcap::fabric::file {

// One wire, and what has been put on it so far. `where` is the place to blame for a refusal.
class Segment {
 public:
  // Who has an address. A router has no host.
  struct Holder {
    std::string host;
    std::string netdev;
  };

  explicit Segment(Wire wire) : wire_(std::move(wire)) {}

  const Wire& wire() const { return wire_; }

  // An InfiniBand port gets its LID here.
  Result<void> Plug(Port& port, const Node& where);

  Result<void> Claim(const IpAddress& address, const Holder& holder, const Node& where);

 private:
  static constexpr int kManagerLid = 1;

  Wire wire_;
  LinkLayer link_layer_ = LinkLayer::kUnknown;  // That of its first port,
  std::size_t first_port_line_ = 0;             // which is here.
  int last_lid_ = kManagerLid;
  std::map<Gid, std::pair<Holder, std::size_t>> holders_;  // Each with its line.
};

// All of a fabric's wires. A file that declares none has one for each protocol that it uses.
class Wiring {
 public:
  static Result<Wiring> Read(const Node& root);

  bool declared() const { return declared_; }
  std::vector<Wire> Wires() const;

  // Neither gives null, and what they give lasts as long as this does.
  Result<Segment*> Named(const Node& name);
  Segment* DefaultFor(const Port& port);

 private:
  Segment* Add(const Wire& wire);

  bool declared_ = false;
  std::vector<std::string> names_;  // In the file's order.
  std::map<std::string, Segment> segments_;
};

}  // namespace portcap::fabric::file
