// The values of a captured sysfs tree: each line is one file.

#include <fmt/core.h>

#include <cmath>

#include "portcap/addr/linux/read_system.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/linux/fake_sysroot.h"
#include "portcap/capabilities/linux/sysfs_values.h"
#include "portcap/tests/fuzz/hosts.h"
#include "portcap/tests/fuzz/target.h"

namespace portcap::fuzz {
namespace {

struct File {
  const char* path;
  std::string_view on_infiniband;
  std::string_view on_ethernet;
};

constexpr File kFiles[] = {
    {"card/node_type", "1: CA", "4: RNIC"},
    {"card/node_guid", "0002:c903:0000:0010", "0250:56ff:fe00:0001"},
    {"card/node_desc", "a card", "node mlx5_0"},
    {"card/fw_ver", "2.42.5000", "28.39.1002"},
    {"card/device/uevent", "DRIVER=hfi1", "PCI_SLOT_NAME=0000:82:00.0"},
    {"card/device/numa_node", "1", "-1"},
    {"card/device/net/net0/dev_port", "1", "0"},
    {"card/ports/1/link_layer", "InfiniBand", "Ethernet"},
    {"card/ports/1/state", "4: ACTIVE", "1: DOWN"},
    {"card/ports/1/phys_state", "5: LinkUp", "3: Disabled"},
    {"card/ports/1/rate", "56 Gb/sec (4X FDR)", "2.5 Gb/sec (1X SDR)"},
    {"card/ports/1/lid", "0x3a4", "0x0"},
    {"card/ports/1/sm_lid", "0x1", "0x0"},
    {"card/ports/1/gids/0", "fe80:0000:0000:0000:0002:c903:0000:0011", "::ffff:c000:0201"},
    {"card/ports/1/gid_attrs/types/0", "IB/RoCE v1", "RoCE v2"},
    {"card/ports/1/gid_attrs/ndevs/0", "", "net0"},
    {"card/ports/1/pkeys/0", "0x8001", "0xffff"},
    {"../net/net0/ifindex", "2", "3"},
    {"../net/net0/type", "32", "1"},
    {"../net/net0/flags", "0x1003", "0x1002"},
    {"../net/net0/mtu", "2044", "1500"},
    {"../net/net0/operstate", "up", "down"},
    {"../net/net0/address", "00:00:00:48:fe:80:00:00:00:00:00:00:00:02:c9:03:00:00:00:11",
     "02:00:00:00:00:01"},
    {"../net/net0/broadcast", "00:ff:ff:ff:ff:12:40:1b:80:01:00:00:00:00:00:00:ff:ff:ff:ff",
     "ff:ff:ff:ff:ff:ff"},
    {"../../kernel/config/rdma_cm/card/ports/1/default_roce_mode", "", "RoCE v2"},
};

template <typename T>
void CheckSpelling(std::string_view text) {
  const std::optional<T> value = T::Parse(text);
  Require(!value || T::Parse(value->ToString()) == value, "a value is read back the same");
}

void CheckValue(std::string_view text) {
  CheckSpelling<Gid>(text);
  CheckSpelling<Guid>(text);
  CheckSpelling<Pkey>(text);
  CheckSpelling<HardwareAddress>(text);
  Require(ParseLid(text).value_or(0) >= 0, "a LID is not negative");
  const double gbps = ParseRate(text).value_or(Rate{}).gbps;
  Require(std::isfinite(gbps) && !std::signbit(gbps), "a rate is finite and not negative");
}

// An empty line is a file that is missing. Writing is slow, so only what has changed is written.
const std::filesystem::path& TreeOf(std::span<const std::string_view> lines) {
  static const FakeSysroot tree;
  static std::array<std::optional<std::string>, std::size(kFiles)> written;
  for (std::size_t i = 0; i < written.size(); ++i) {
    if (std::exchange(written[i], lines[i]) == lines[i]) continue;
    lines[i].empty() ? void(tree.Remove(kFiles[i].path)) : tree.Write(kFiles[i].path, lines[i]);
  }
  return tree.root();
}

void Run(std::string_view text) {
  std::vector<std::string_view> lines = Split(text, '\n');
  lines.resize(std::size(kFiles));
  for (const std::string_view line : lines) CheckValue(line);

  const Host host = Must(ReadSysroot(TreeOf(lines), std::chrono::minutes(1)));
  Require(host.table.ports.size() == 1, "no value hides a port");
  const Port& port = host.table.ports.front();
  for (const auto& [key, known] : {std::pair("node_type", port.device.node_type.has_value()),
                                   std::pair("node_guid", port.device.node_guid.has_value()),
                                   std::pair("state", port.state.has_value()),
                                   std::pair("physical_state", port.physical_state.has_value()),
                                   std::pair("rate_gbps", port.rate_gbps.has_value())}) {
    Require(known != port.unknown.contains(key), fmt::format("{} is known or has a reason", key));
  }
  CheckWrittenBack(host, /*utf8=*/std::ranges::all_of(text, isascii));
  CheckResolves(host);
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds(3);
  for (const File& file : kFiles) {
    seeds[0] += fmt::format("{}\n", file.on_infiniband);
    seeds[1] += fmt::format("{}\n", file.on_ethernet);
    seeds[2] += fmt::format("{}\n", &file == kFiles ? file.on_infiniband : file.on_ethernet);
  }
  return seeds;
}

const bool kRegistered = Register({"sysfs", Form::kText, Run, Seeds});

}  // namespace
}  // namespace portcap::fuzz
