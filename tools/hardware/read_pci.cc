#include <linux/pci_regs.h>

#include <algorithm>
#include <charconv>

#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/linux/sysfs.h"
#include "portcap/tools/hardware/read.h"

namespace portcap::hardware {
namespace {

using std::filesystem::path;

constexpr char kBus[] = "sys/bus/pci/devices";

// A card's PCI driver, and the module that adds its RDMA device.
constexpr std::pair<std::string_view, std::string_view> kRdmaModules[] = {
    {"bnxt_en", "bnxt_re"},   {"cxgb4", "iw_cxgb4"},    {"hns3", "hns_roce_hw_v2"},
    {"i40e", "irdma"},        {"ice", "irdma"},         {"mana", "mana_ib"},
    {"mlx4_core", "mlx4_ib"}, {"mlx5_core", "mlx5_ib"}, {"qede", "qedr"}};

// Empty if it is no link. Only its text is read, so a capture's link cannot lead out of it.
path TargetOf(const path& link) {
  std::error_code ignored;
  return std::filesystem::read_symlink(link, ignored);
}

// From ../../../devices/pci0000:00/0000:00:03.0/0000:18:00.0. A hypervisor's bus may come first.
std::vector<std::string> UpstreamIn(const path& target) {
  std::vector<std::string> upstream;
  for (const path& part : target.parent_path()) {
    if (part.native().starts_with("pci") || !upstream.empty()) upstream.push_back(part);
  }
  return upstream;
}

// "16.0 GT/s PCIe", or "Unknown" in a virtual function.
std::optional<PcieLink> ReadLink(const SysfsDirectory& files, const std::string& prefix) {
  const std::string speed = files.Text(prefix + "_link_speed").value_or("");
  PcieLink link{.lanes = files.Number(prefix + "_link_width").value_or(0)};
  std::from_chars(speed.data(), speed.data() + speed.size(), link.transfers);
  const bool sane =
      link.transfers > 0 && link.transfers < 1000 && link.lanes > 0 && link.lanes <= 32;
  return sane ? std::optional(link) : std::nullopt;
}

// Linux gives other users than root only the header.
std::optional<bool> AcsRedirects(std::string_view config) {
  if (config.size() < PCI_CFG_SPACE_SIZE) return std::nullopt;
  const auto word = [&](std::size_t at) -> unsigned {
    if (at + 2 > config.size()) return 0;
    return static_cast<unsigned char>(config[at]) |
           unsigned{static_cast<unsigned char>(config[at + 1])} << 8;
  };
  std::size_t at = PCI_CFG_SPACE_SIZE;
  // The list may be a loop.
  for (int left = PCI_CFG_SPACE_EXP_SIZE / 8; left > 0 && at >= PCI_CFG_SPACE_SIZE; --left) {
    if (word(at) == PCI_EXT_CAP_ID_ACS) {
      const unsigned control = word(at + PCI_ACS_CTRL);
      return (control & (PCI_ACS_RR | PCI_ACS_CR)) != 0 && (control & PCI_ACS_DT) == 0;
    }
    at = PCI_EXT_CAP_NEXT(word(at + 2) << 16);
  }
  return false;
}

// What every kind of function has.
PciFunction ReadFunction(const path& root, const std::string& address) {
  const SysfsDirectory files = SysfsDirectory(root, kBus) / address;
  PciFunction function{.address = address,
                       .upstream = UpstreamIn(TargetOf(root / kBus / address)),
                       .vendor = files.Number("vendor").value_or(0),
                       .device = files.Number("device").value_or(0),
                       .class_code = files.Number("class").value_or(0) >> 8,
                       .driver = UeventValue(files.Text("uevent").value_or(""), "DRIVER"),
                       .link = ReadLink(files, "current"),
                       .best_link = ReadLink(files, "max")};
  if (const int node = files.Number("numa_node").value_or(-1); node >= 0) function.numa_node = node;
  if (const Result<std::string> type = files.Text("iommu_group/type")) {
    function.iommu_translates = type->starts_with("DMA");
  }
  return function;
}

void ReadCardDetails(const path& root, PciFunction& card) {
  constexpr std::size_t kMaxVpd = 32768;
  const path files = root / kBus / card.address;
  if (const path parent = TargetOf(files / "physfn"); !parent.empty()) {
    card.physical_function = parent.filename();
  }
  for (const auto& [driver, module] : kRdmaModules) {
    if (card.driver != driver || ListDirectory(root / "sys/module" / module)) continue;
    card.missing_module = module;
  }
  if (card.vendor != kMellanox || !card.IsMadeForRdma() || card.physical_function) return;
  if (const Result<std::string> vpd = ReadFile(files / "vpd", kMaxVpd)) {
    card.manages_nvswitch = vpd->find("SMDL=SW_MNG") != std::string::npos;
  }
}

}  // namespace

std::map<std::string, Card> ReadCards(const path& root, const PortTable& table) {
  std::map<std::string, Card> cards;
  for (const Port& port : table.ports) {
    const auto [place, added] = cards.try_emplace(port.device.name);
    if (!added || port.device.timed_out) continue;
    const SysfsDirectory files = SysfsDirectory(root, "sys/class/infiniband") / port.device.name;
    if (const std::string board = files.Text("board_id").value_or(""); !board.empty()) {
      place->second.board = board;
    }
    if (const Guid guid = files.Read("sys_image_guid", Guid::Parse).value_or({}); guid != Guid{}) {
      place->second.system_guid = guid;
    }
  }
  return cards;
}

Result<PciTree> ReadPciTree(const path& root) {
  constexpr int kNetwork = 0x02;
  const SysfsDirectory bus(root, kBus);
  const std::vector<std::string> addresses = PORTCAP_TRY(bus.List());
  PciTree tree;
  for (const std::string& address : addresses) {
    // Reading a link wakes a device that sleeps, so most are judged by these two files alone.
    const PciFunction outline{.vendor = (bus / address).Number("vendor").value_or(0),
                              .class_code = (bus / address).Number("class").value_or(0) >> 8};
    const bool is_card = outline.class_code >> 8 == kNetwork || outline.IsMadeForRdma();
    if (!is_card && !outline.IsGpu()) continue;
    PciFunction& function = tree[address] = ReadFunction(root, address);
    if (is_card) ReadCardDetails(root, function);
    for (const std::string& above : function.upstream) {
      if (tree.contains(above) || std::ranges::count(addresses, above) == 0) continue;
      PciFunction& bridge = tree[above] = ReadFunction(root, above);
      bridge.acs_redirects = AcsRedirects(
          ReadFile(root / kBus / above / "config", PCI_CFG_SPACE_EXP_SIZE).value_or(""));
    }
  }
  return tree;
}

}  // namespace portcap::hardware
