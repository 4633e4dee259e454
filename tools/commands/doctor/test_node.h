#pragma once

#include <fmt/core.h>

#include <filesystem>
#include <fstream>

#include "portcap/base/file.h"
#include "portcap/base/testing.h"

namespace portcap::doctor {

// A made-up server's sysfs, laid out as Linux lays it out. Paths are relative to its root.
class TestNode {
 public:
  // The directories of a port, and of what it belongs to.
  struct Place {
    std::string function;
    std::string device;
    std::string port;
    std::string netdev;
  };

  std::string root() const { return directory_.path(); }

  void Put(const std::string& path, std::string_view line) const {
    PutBytes(path, fmt::format("{}\n", line));
  }
  void PutBytes(const std::string& path, std::string_view bytes) const {
    std::ofstream(Prepare(path)) << bytes;
  }
  void Remove(const std::string& path) const { std::filesystem::remove_all(Prepare(path)); }
  void Link(const std::string& path, const std::string& target) const {
    const std::filesystem::path from = std::filesystem::path(path).parent_path();
    std::filesystem::create_symlink(std::filesystem::path(target).lexically_relative(from),
                                    Prepare(path));
  }

  // `path` is below sys/devices. The link is Gen5 x16.
  std::string AddFunction(const std::string& path, int vendor, int class_code,
                          const std::string& driver, int numa_node = 0) const {
    const std::string files = "sys/devices/" + path;
    const std::string address = path.substr(path.rfind('/') + 1);
    Put(files + "/vendor", fmt::format("{:#x}", vendor));
    Put(files + "/device", "0x1021");
    Put(files + "/class", fmt::format("{:#06x}00", class_code));
    Put(files + "/numa_node", std::to_string(numa_node));
    Put(files + "/uevent", fmt::format("DRIVER={}\nPCI_SLOT_NAME={}", driver, address));
    for (const char* end : {"current", "max"}) SetLink(files, end, "32.0", 16);
    Link("sys/bus/pci/devices/" + address, files);
    return files;
  }

  void SetLink(const std::string& function, std::string_view end, std::string_view speed,
               int lanes) const {
    Put(fmt::format("{}/{}_link_speed", function, end), fmt::format("{} GT/s PCIe", speed));
    Put(fmt::format("{}/{}_link_width", function, end), std::to_string(lanes));
  }

  // A ConnectX function on a root port of its own.
  std::string Slot(int bus, int function = 0, int class_code = 0x0207) const {
    return AddFunction(
        fmt::format("pci0000:00/0000:00:{0:02x}.0/0000:{0:02x}:00.{1}", bus, function), 0x15b3,
        class_code, "mlx5_core");
  }

  // The same, on a PCIe switch that it shares with a GPU. `acs` is each bridge's control register.
  std::string SlotBesideGpu(int bus, int acs = 0, int class_code = 0x0207) const {
    const std::string top = fmt::format("pci0000:{0:x}0/0000:{0:x}0:01.0/0000:{0:x}1:00.0", bus);
    const int node = bus > 4 ? 1 : 0;
    std::string config(4096, '\0');
    config.replace(0x100, 4, "\x01\x00\x01\x14", 4);  // Error reporting, and then ACS.
    config[0x140] = 0x0d;
    config[0x146] = static_cast<char>(acs);
    AddFunction(top, 0x1000, 0x0604, "pcieport", node);
    const auto below = [&](int port) {
      const std::string bridge = fmt::format("{}/0000:{:x}2:0{}.0", top, bus, port);
      PutBytes(AddFunction(bridge, 0x1000, 0x0604, "pcieport", node) + "/config", config);
      return fmt::format("{}/0000:{:x}{}:00.0", bridge, bus, 3 + port);
    };
    AddFunction(below(0), 0x10de, 0x0302, "nvidia", node);
    Put("sys/module/nvidia_peermem/version", "550.90.07");
    return AddFunction(below(1), 0x15b3, class_code, "mlx5_core", node);
  }

  // Each of these adds the active port mlx5_N/1, with the next N.
  Place AddInfiniBand(const std::string& function, std::string_view rate = kNdr,
                      std::string_view board = "RAIL") {
    Place place = AddPort(function, "InfiniBand", rate, board);
    Put(place.port + "/lid", fmt::format("{:#x}", 16 + count_));
    Put(place.port + "/sm_lid", "0x1");
    Put(place.port + "/gids/0", fmt::format("fe80:0:0:0:200:0:0:{:x}", count_));
    return place;
  }

  Place AddRoce(const std::string& function, std::string_view rate = kNdr,
                std::string_view board = "RAIL") {
    const std::string netdev = fmt::format("eth{}", count_);
    Place place = AddPort(function, "Ethernet", rate, board);
    place.netdev = function + "/net/" + netdev;
    for (int index = 0; index < 4; ++index) {
      Put(fmt::format("{}/gids/{}", place.port, index),
          index < 2 ? fmt::format("fe80::ff:fe00:{:x}", count_)
                    : fmt::format("::ffff:10.{}.0.1", count_));
      Put(fmt::format("{}/gid_attrs/types/{}", place.port, index),
          index % 2 == 0 ? "IB/RoCE v1" : "RoCE v2");
      Put(fmt::format("{}/gid_attrs/ndevs/{}", place.port, index), netdev);
    }
    AddNetdev(place.netdev, count_ + 1, fmt::format("02:00:00:00:00:{:02x}", count_));
    return place;
  }

  Place AddEfa() {
    const std::string function =
        AddFunction(fmt::format("pci0000:00/0000:00:{:02x}.0", 6 + count_), 0x1d0f, 0x0200, "efa");
    Put(function + "/device", "0xefa1");
    Place place = AddPort(function, "Unknown", "100 Gb/sec (4X EDR)", "", "efa");
    Put(place.device + "/node_type", "7: unspecified");
    Put(place.device + "/node_guid", "0000:0000:0000:0000");
    Put(place.port + "/gids/0", fmt::format("fe80::ff:fe00:{:x}", count_));
    return place;
  }

  void AddNetdev(const std::string& files, int index, std::string_view mac) const {
    Put(files + "/ifindex", std::to_string(index));
    Put(files + "/type", "1");
    Put(files + "/mtu", "9000");
    Put(files + "/operstate", "up");
    Put(files + "/address", mac);
    Link("sys/class/net" + files.substr(files.rfind('/')), files);
  }

  static constexpr std::string_view kNdr = "400 Gb/sec (4X NDR)";

 private:
  std::filesystem::path Prepare(const std::string& path) const {
    std::filesystem::path full = directory_.path() / path;
    Must(MakeDirectories(full.parent_path()));
    return full;
  }

  Place AddPort(const std::string& function, std::string_view link_layer, std::string_view rate,
                std::string_view board, std::string_view stem = "mlx5") {
    const std::string name = fmt::format("{}_{}", stem, count_++);
    const std::string device = function + "/infiniband/" + name;
    const std::string port = device + "/ports/1";
    Put(device + "/node_type", "1: CA");
    Put(device + "/node_guid", fmt::format("0200:0000:0000:{:04x}", count_));
    Put(device + "/fw_ver", "28.39.1002");
    Put(device + "/board_id", board);
    Put(port + "/link_layer", link_layer);
    Put(port + "/rate", rate);
    Put(port + "/state", "4: ACTIVE");
    Put(port + "/phys_state", "5: LinkUp");
    Put(port + "/pkeys/0", "0xffff");
    Link(device + "/device", function);
    Link("sys/class/infiniband/" + name, device);
    return {function, device, port};
  }

  TemporaryDirectory directory_ = Must(TemporaryDirectory::Create());
  int count_ = 0;
};

}  // namespace portcap::doctor
