#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "portcap/fabric/host/file_tree.h"
#include "portcap/fabric/host/isolation.h"
#include "portcap/fabric/traffic.h"

namespace portcap::fabric::host {

// The files and namespaces of a fabric's hosts. Each is made at its first use, and then follows
// the faults. A host is known by its place in the description. Not thread-safe.
class HostSet {
 public:
  // The description outlives it. kIsolated needs AcquireRightToIsolate.
  static Result<HostSet> Create(Directory run, const Description& description,
                                Networking networking, OnWarning warn);

  const std::shared_ptr<const Host>& Now(std::size_t host) const { return hosts_[host].now; }

  Result<void> MakeFiles(std::size_t host);

  // Null unless the hosts are isolated.
  Result<const Namespaces*> MakeNamespaces(std::size_t host);

  // Whether a process in that network namespace is to see a simulated host's network.
  bool HasNetwork(std::uint64_t id) const { return networks_.contains(id); }

  // Readable when MakeSoughtHosts has work. -1 unless the hosts are isolated.
  int sought_fd() const { return isolation_ ? isolation_->tap().fd() : -1; }

  // Those whose addresses others have asked for, so that a host answers before it runs anything.
  void MakeSoughtHosts();

  // What these cannot carry out is warned of.
  void SetHost(std::size_t host, std::shared_ptr<const Host> now, bool silent);
  void SetFaults(std::size_t wire, const Faults& faults);
  void SetCounters(const std::map<std::size_t, HostCounters>& counters);

 private:
  struct State {
    std::shared_ptr<const Host> now;
    bool silent = false;
    HostCounters counters;
    std::string boot_id;
    FileTree files;  // Empty until they are made.
    std::optional<Namespaces> namespaces;
    bool sought = false;
  };

  HostSet(Directory run, const Description& description, OnWarning warn);

  Result<void> WriteFiles(std::size_t host);
  Result<void> UpdateSwitch(std::size_t host);
  void WarnUnless(const Result<void>& outcome) const;

  Directory run_;
  const Description* description_;
  OnWarning warn_;
  std::vector<State> hosts_;
  std::vector<Faults> faults_;  // By wire.
  std::optional<Isolation> isolation_;
  std::multimap<Gid, std::size_t> by_address_;
  std::set<std::uint64_t> networks_;
};

// Tries in a child process whether hosts can be isolated, since entering a user namespace cannot be
// undone. `scratch` is an empty folder. The process must have one thread.
Result<void> CheckIsolation(const Description& description, const std::filesystem::path& scratch);

}  // namespace portcap::fabric::host
