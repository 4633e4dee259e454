#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "portcap/base/file.h"
#include "portcap/base/testing.h"

namespace portcap {

// A sysfs tree for tests. Paths are relative to sys/class/infiniband, and each call replaces
// whatever was at its path.
class FakeSysroot {
 public:
  FakeSysroot() { MakeDirectory("."); }

  const std::filesystem::path& root() const { return directory_.path(); }

  void Write(const std::string& path, std::string_view line) const {
    std::ofstream(Remove(path)) << line << '\n';
  }
  void MakeDirectory(const std::string& path) const { Must(MakeDirectories(Remove(path))); }
  void MakeLink(const std::string& path, const std::string& target) const {
    std::filesystem::create_symlink(target, Remove(path));
  }
  // Reading it blocks for good, as reading from wedged firmware does.
  void MakeFifo(const std::string& path) const { ASSERT_EQ(mkfifo(Remove(path).c_str(), 0600), 0); }

  // Returns the full path, whose parent exists.
  std::filesystem::path Remove(const std::string& path) const {
    std::filesystem::path full = (root() / "sys/class/infiniband" / path).lexically_normal();
    std::filesystem::remove_all(full);
    Must(MakeDirectories(full.parent_path()));
    return full;
  }

  // An active port of a PCI card, with one GID and one pkey. `link_layer` is as sysfs spells it.
  void AddPort(const std::string& device, int number, const std::string& link_layer) const {
    Write(device + "/node_type", "1: CA");
    Write(device + "/node_guid", "0002:c903:0000:0010");
    Write(device + "/node_desc", "a card");
    Write(device + "/fw_ver", "2.42.5000");
    Write(device + "/device/uevent", "DRIVER=mlx4_core\nPCI_SLOT_NAME=0000:82:00.0");
    Write(device + "/device/numa_node", "1");
    const std::string port = device + "/ports/" + std::to_string(number) + "/";
    Write(port + "link_layer", link_layer);
    Write(port + "state", "4: ACTIVE");
    Write(port + "phys_state", "5: LinkUp");
    Write(port + "rate", "56 Gb/sec (4X FDR)");
    Write(port + "lid", "0x3a4");
    Write(port + "sm_lid", "0x1");
    Write(port + "gids/0", "fe80:0000:0000:0000:0002:c903:0000:001" + std::to_string(number));
    Write(port + "gid_attrs/types/0", "IB/RoCE v1");
    Write(port + "pkeys/0", "0xffff");
  }

 private:
  TemporaryDirectory directory_ = Must(TemporaryDirectory::Create());
};

}  // namespace portcap
