#include "portcap/tools/commands/doctor/read_facts.h"

#include <fmt/core.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>

#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/base/watchdog.h"
#include "portcap/capabilities/linux/nldev.h"
#include "portcap/capabilities/linux/sysfs.h"
#include "portcap/tools/hardware/read.h"

namespace portcap::doctor {
namespace {

using std::filesystem::path;

constexpr char kCmNode[] = "/dev/infiniband/rdma_cm";

template <typename T>
void Record(Facts& facts, const char* key, std::optional<T>& field,
            const std::optional<Result<std::type_identity_t<T>>>& answer) {
  if (answer && *answer) {
    field = **answer;
  } else {
    facts.unknown[key] = answer ? answer->error().cause : "reading that timed out";
  }
}

bool ModeAllows(const struct stat& node, const Viewer::Identity& identity) {
  const unsigned shift = node.st_uid == identity.user            ? 6
                         : identity.groups.contains(node.st_gid) ? 3
                                                                 : 0;
  constexpr unsigned kReadWrite = S_IROTH | S_IWOTH;
  return identity.overrides_modes || (node.st_mode >> shift & kReadWrite) == kReadWrite;
}

// A capture's modes and owners say nothing of the host's.
using Permits = std::function<bool(const path&, const struct stat&)>;

Node LookAt(const path& root, const std::string& name, const SysfsDirectory& in_sysfs,
            const Permits& permits) {
  Node node{.path = name};
  if (const Result<std::string> number = in_sysfs.Text("dev")) node.number = *number;
  const path full = root / path(name).relative_path();
  if (struct stat status{}; stat(full.c_str(), &status) != 0) {
    node.access = errno == EACCES ? Access::kDenied : Access::kMissing;
  } else if (permits && !permits(full, status)) {
    node.access = Access::kDenied;
  }
  return node;
}

// `root` holds dev/, and `sysroot` sys/.
std::map<std::string, DeviceFacts> ReadVerbsNodes(const path& root, const path& sysroot,
                                                  const PortTable& table, const Permits& permits) {
  const SysfsDirectory verbs(sysroot, "sys/class/infiniband_verbs");
  const Result<std::vector<std::string>> names = verbs.List();
  std::map<std::string, DeviceFacts> devices;
  for (const Port& port : table.ports) {
    devices[port.device.name].node.access = names ? Access::kKernelOnly : Access::kNoModule;
  }
  for (const std::string& name : names.value_or({})) {
    const auto device = devices.find((verbs / name).Text("ibdev").value_or(""));
    if (device == devices.end()) continue;
    device->second.node = LookAt(root, "/dev/infiniband/" + name, verbs / name, permits);
  }
  return devices;
}

// A container's libibverbs is judged by its list of providers, and is never loaded.
std::optional<bool> ListsProvider(const path& root, const Device& device) {
  const auto listed = ListDirectory(root / "etc/libibverbs.d");
  const auto ours = ListDirectory("/etc/libibverbs.d");
  const std::string file = device.driver.value_or("") + ".driver";
  if (listed && std::ranges::count(*listed, file) > 0) return true;
  // Not every provider is named after its driver.
  return ours && std::ranges::count(*ours, file) > 0 ? std::optional(false) : std::nullopt;
}

// What the table does not keep of opening a device.
void AskVerbs(const PortTable& table, VerbsMaker verbs, Duration timeout,
              std::map<std::string, DeviceFacts>& devices) {
  std::set<std::string> wanted;
  for (const Port& port : table.ports) {
    DeviceFacts& facts = devices[port.device.name];
    const bool opens = port.device.can_open == true;
    if (opens) facts.provider = true;
    // libibverbs waits for seconds for a node that is missing.
    if (opens ? port.Has(Cap::kIwCm) : facts.node.access == Access::kGranted)
      wanted.insert(port.device.name);
  }
  if (wanted.empty()) return;

  const auto answers = AskEachWithin(timeout, wanted, verbs().prober({}));
  for (std::size_t i = 0; const std::string& name : wanted) {
    const std::optional<Result<VerbsFacts>>& answer = answers[i++];
    if (!answer) continue;
    if (*answer) {
      devices[name].shared_receive_queues = (*answer)->shared_receive_queues;
    } else if (answer->error().code == ErrorCode::kUnsupported) {
      devices[name].provider = false;
    }
  }
}

void ReadDevices(const PortTable& table, const Viewer& viewer, VerbsMaker verbs, Duration timeout,
                 Facts& facts) {
  const Permits permits = [&](const path& node, const struct stat& status) {
    return viewer.identity ? ModeAllows(status, *viewer.identity)
                           : euidaccess(node.c_str(), R_OK | W_OK) == 0;
  };
  auto& devices = facts.devices.emplace(ReadVerbsNodes(viewer.root, "/", table, permits));
  for (const Port& port : table.ports) {
    DeviceFacts& device = devices[port.device.name];
    // A sandbox may hide that part of sysfs.
    if (port.device.can_open == true && device.node.path.empty()) device.node = {};
  }
  if (verbs != nullptr) AskVerbs(table, verbs, timeout, devices);
  if (viewer.root != "/") {
    for (const Port& port : table.ports)
      devices[port.device.name].provider = ListsProvider(viewer.root, port.device);
  }
  const SysfsDirectory cm("/", "sys/class/misc/rdma_cm");
  facts.cm_node = LookAt(viewer.root, kCmNode, cm, permits);
  if (facts.cm_node->access == Access::kMissing && !cm.List()) {
    facts.cm_node = {.access = Access::kNoModule};
  }
}

Namespace ReadNamespace() {
  // Only the initial namespace has the settings that are common to all.
  Namespace network{.initial = access("/proc/sys/net/core/netdev_max_backlog", F_OK) == 0};
  Result<Netlink> socket = nldev::Open();
  if (!socket) return network;
  const Netlink::Request request{.type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_SYS_GET)};
  for (const Bytes& reply : socket->Ask(request).value_or({})) {
    const auto shared = Attributes(reply).Get<std::uint8_t>(RDMA_NLDEV_SYS_ATTR_NETNS_MODE);
    if (shared) network.exclusive = *shared == 0;
  }
  return network;
}

void ReadArp(const Host& host, Facts& facts) {
  const SysfsDirectory settings("/", "proc/sys/net/ipv4/conf");
  if (const auto all = (settings / "all").Number("arp_ignore"); !all || !host.ip) {
    facts.unknown["arp"] = all ? "the host's addresses are unknown" : all.error().cause;
    return;
  }
  const auto read = [&](std::string_view link) {
    const auto number = [&](const char* name) {
      return (settings / link).Number(name).value_or(0);
    };
    return ArpSettings{number("arp_ignore"), number("arp_announce"), number("arp_filter")};
  };
  const ArpSettings common = read("all");
  auto& links = facts.arp.emplace();
  for (const LocalAddress& local : host.ip->addresses) {
    const Link* link = FindLink(host.links, local.link);
    if (link == nullptr || local.prefix.address.family != Family::kInet) continue;
    const ArpSettings own = read(link->name);
    links[link->name] = {.ignore = std::max(common.ignore, own.ignore),
                         .announce = std::max(common.announce, own.announce),
                         .filter = std::max(common.filter, own.filter)};
  }
}

// By its UDP port, 3935, which shows even where its process is hidden.
void ReadPortMapper(Facts& facts) {
  const Result<std::string> ipv4 = ReadFile("/proc/thread-self/net/udp");
  if (!ipv4 || !facts.network_namespace->initial) {
    facts.unknown["port_mapper"] = ipv4 ? "it runs in the host's network namespace, and this is "
                                          "another"
                                        : ipv4.error().cause;
    return;
  }
  const std::string sockets = *ipv4 + ReadFile("/proc/thread-self/net/udp6").value_or("");
  facts.port_mapper = std::ranges::any_of(Split(sockets, '\n'), [](std::string_view line) {
    const std::vector<std::string_view> columns = Split(Trim(line), ' ');
    return columns.size() > 1 && columns[1].ends_with(":0F5F");
  });
}

}  // namespace

Facts ReadLiveFacts(const Host& host, const Viewer& viewer, VerbsMaker verbs, Duration timeout) {
  Facts facts{.memory_lock = viewer.memory_lock,
              .network_namespace = ReadNamespace(),
              .container = viewer.in_container};
  if (!facts.memory_lock) facts.unknown["memory_lock"] = "/proc does not give it";
  ReadDevices(host.table, viewer, verbs, timeout, facts);
  ReadArp(host, facts);
  ReadPortMapper(facts);
  // The kernel asks the driver for the state of each QP.
  Record(facts, "stopped_ports", facts.stopped_ports,
         AskWithin(timeout, [table = host.table] { return ReadStoppedPorts(table); }));
  if (viewer.job) {
    Record(facts, "queue_pairs", facts.queue_pairs,
           AskWithin(timeout, [threads = viewer.threads] { return ReadQueuePairs(threads); }));
  }
  return facts;
}

void ReadHardware(const path& root, const Host& host, bool live, Duration timeout, Facts& facts) {
  hardware::Hardware& found = facts.hardware;
  const Host ports{.table = host.table, .links = host.links};
  Record(facts, "cards", found.cards,
         AskWithin(timeout, [=] { return hardware::ReadCards(root, ports.table); }));
  Record(facts, "pci", found.pci, AskWithin(timeout, [=] { return hardware::ReadPciTree(root); }));
  Record(facts, "qos", found.qos,
         AskWithin(timeout, [=] { return hardware::ReadQos(root, ports, live); }));
  if (found.Gpus().empty()) return;
  Record(facts, "gpu_direct", found.gpu_direct,
         AskWithin(timeout, [=, gpu = *found.Gpus().front()] {
           return hardware::ReadGpuDirect(root, gpu);
         }));
}

void ReadCapturedNodes(const path& root, const PortTable& table, Facts& facts) {
  if (!ListDirectory(root / "dev/infiniband")) return;
  facts.cm_node = LookAt(root, kCmNode, SysfsDirectory(root, "sys/class/misc/rdma_cm"), nullptr);
  facts.unknown.erase("cm_node");
  if (!ListDirectory(root / "sys/class/infiniband_verbs")) return;
  facts.devices = ReadVerbsNodes(root, root, table, nullptr);
  facts.unknown.erase("devices");
}

}  // namespace portcap::doctor
