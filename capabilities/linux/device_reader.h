#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "portcap/capabilities/classify.h"
#include "portcap/capabilities/linux/nldev.h"
#include "portcap/capabilities/linux/read_table.h"
#include "portcap/capabilities/linux/sysfs.h"

namespace portcap {

struct DeviceSources {
  std::filesystem::path root;
  std::string name;
  Depth depth = Depth::kWhole;
  std::optional<nldev::DeviceInfo> nldev;
  std::shared_ptr<nldev::SocketPool> sockets;  // Set if `nldev` is.
  std::optional<nldev::VerbsNode> verbs_node;
  VerbsProbe verbs;
  std::string why_no_verbs;
};

// Reads one device in stages, those that reach the firmware last. So when a read hangs, another
// thread can still take what came before it.
class DeviceReader {
 public:
  explicit DeviceReader(DeviceSources sources);

  const std::string& name() const { return sources_.name; }

  void Read();

  // The classified ports, as far as Read has come. Thread-safe, like the next.
  Result<std::vector<Port>> Ports(Duration timeout) const;
  bool FailedToOpen() const;

 private:
  struct Draft {
    Port port;
    Evidence evidence;
  };
  struct Stage {
    void (DeviceReader::*read)(Draft&);
    std::vector<std::string_view> fields;
  };
  const std::vector<Stage>& Stages() const;

  Result<std::vector<int>> ListPorts() const;
  Result<VerbsFacts> Open();
  void Publish(const std::vector<Draft>& drafts, std::size_t stages_done);

  void ReadNodeType(Draft& draft);
  void ReadLinkLayer(Draft& draft);
  void ReadIdentity(Draft& draft);
  void ReadPlacement(Draft& draft);
  void ReadDefaultGidType(Draft& draft);
  void ReadState(Draft& draft);
  void ReadVerbs(Draft& draft);
  void ReadRate(Draft& draft);
  void ReadFirstGid(Draft& draft);
  void ReadGids(Draft& draft);
  void ReadPkeys(Draft& draft);

  SysfsDirectory Directory(std::string_view relative);
  SysfsDirectory PortDirectory(const Port& port) const;
  const VerbsFacts::PortFacts& FactsOf(const Port& port) const;  // Empty if verbs gave none.

  const DeviceSources sources_;
  std::optional<Error> shortage_;  // Of descriptors, which spoils the whole reading.
  const SysfsDirectory directory_;
  std::optional<Result<VerbsFacts>> verbs_facts_;

  mutable std::mutex mutex_;
  std::optional<Result<std::vector<Draft>>> published_;  // Guarded by mutex_.
  std::size_t stages_done_ = 0;                          // Guarded by mutex_.
};

}  // namespace portcap
