#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "portcap/capabilities/classify.h"
#include "portcap/capabilities/nldev.h"
#include "portcap/capabilities/read_table.h"
#include "portcap/capabilities/sysfs.h"

namespace portcap {

struct DeviceSources {
  std::filesystem::path root;
  std::string name;
  std::optional<nldev::DeviceInfo> nldev;
  VerbsProbe verbs;
  std::string why_no_verbs;
};

// Reads one device in stages, those that reach the firmware last. So when a read hangs, another
// thread can still take what came before it.
class DeviceReader {
 public:
  explicit DeviceReader(DeviceSources sources);

  void Read();

  // The classified ports, as far as Read has come. Thread-safe.
  Result<std::vector<Port>> Ports(Duration timeout) const;

 private:
  struct Draft {
    Port port;
    Evidence evidence;
    std::optional<std::vector<int>> gid_slots;
  };
  struct Stage {
    void (DeviceReader::*read)(Draft&);
    std::vector<std::string_view> fields;
  };
  static const std::vector<Stage>& Stages();

  Result<std::vector<int>> ListPorts() const;
  Result<VerbsFacts> Open() const;

  void ReadNodeType(Draft& draft);
  void ReadLinkLayer(Draft& draft);
  void ReadIdentity(Draft& draft);
  void ReadPlacement(Draft& draft);
  void ReadDefaultGidType(Draft& draft);
  void ReadState(Draft& draft);
  void ReadRate(Draft& draft);
  void ReadVerbs(Draft& draft);
  void ReadGids(Draft& draft);
  void ReadPkeys(Draft& draft);

  SysfsDirectory PortDirectory(const Port& port) const;

  const DeviceSources sources_;
  const SysfsDirectory directory_;
  std::optional<Netlink> socket_;
  std::optional<nldev::VerbsNode> verbs_node_;
  std::optional<Result<VerbsFacts>> verbs_facts_;

  mutable std::mutex mutex_;
  std::optional<Result<std::vector<Draft>>> published_;  // Guarded by mutex_.
  std::size_t stages_done_ = 0;                          // Guarded by mutex_.
};

}  // namespace portcap
