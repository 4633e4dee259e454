#include "portcap/tests/lab/fixture.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <future>

#include "portcap/addr/lookup.h"

namespace portcap::lab {
namespace {

bool InGuest() { return std::filesystem::exists("/run/portcap/job"); }

// Automatic addresses would make GID indexes a matter of timing. Each provider that is not needed
// would slow every program's start.
constexpr char kPrepare[] = R"(
  echo 1 >/proc/sys/net/ipv6/conf/default/addr_gen_mode
  echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
  find /etc/libibverbs.d -name '*.driver' ! -name rxe.driver ! -name siw.driver -delete
  echo 2 >/proc/sys/net/ipv4/tcp_syn_retries # So that TCP gives up after 7 s.
  echo 0 >/proc/sys/net/ipv4/tcp_syn_linear_timeouts || : # Not on 6.1.
  cp /etc/hosts /run/hosts)";

constexpr char kReset[] = R"(
  cat /run/hosts >/etc/hosts
  [ ! -e /sys/kernel/config/rdma_cm/mixed0 ] || rmdir /sys/kernel/config/rdma_cm/mixed0
  [ ! -e /sys/module/portcap_mixed ] || /run/portcap/modprobe -r portcap_mixed
  for device in /sys/class/infiniband/*; do
    [ ! -e $device ] || echo link delete ${device##*/}
  done | rdma -b -
  { for link in /sys/class/net/*; do
      [ ! -d $link ] || [ $link = /sys/class/net/lo ] || echo link set ${link##*/} group 7
    done
    echo link add name last group 7 type dummy
    echo link delete group 7
  } | ip -batch -)";

}  // namespace

void PrepareGuest() {
  if (!InGuest()) {
    throw std::runtime_error("these tests rebuild the network, so they run only in a lab guest");
  }
  [[maybe_unused]] static const std::string once = Shell(kPrepare);
}

void ResetGuest() {
  if (InGuest() && std::filesystem::exists("/run/hosts")) Shell(kReset);
}

bool Simulated() { return std::getenv("PORTCAP_SIM") != nullptr; }

std::optional<std::string> DeviceTest::KernelObjects() {
  if (Simulated()) return std::nullopt;
  return Shell(
      "for kind in cm_id qp cq mr pd; do echo resource show $kind; done | rdma -b - | grep ' "
      "pid ' || :");
}

void DeviceTest::SetUp() {
  if (Simulated()) {
    ASSERT_NE(FindPort(ReadHost().table, port()), nullptr) << "run each on its own --host";
    return;
  }
  LabTest::SetUp();
  AddAddressedDevice(GetParam());
}

void AddAddressedDevice(const std::string& driver) {
  AddDevices({driver + "0"});
  Ip("address add 192.0.2.1/24 dev d0\naddress add 2001:db8::1/64 dev d0 nodad");
  const auto ready = [] {
    const Host host = ReadHost();
    return Resolve(host, AddressOf("2001:db8::1")) && Resolve(host, AddressOf("2001:db8::2"));
  };
  if (!Eventually(Deadline(kTimeout), ready)) throw std::runtime_error("it got no GIDs");
}

ProcessResult Finish(const Words& command) {
  return Must(RunProcess({.argv = command, .streams = OutputCapture::kSeparate}, kTimeout));
}

std::string Shell(const std::string& script) {
  const ProcessResult shell = Finish({"/bin/sh", "-ec", script});
  if (shell.status != 0) throw std::runtime_error(script + "\nfailed: " + shell.errors);
  return shell.output;
}

void Ip(const std::string& batch) { Shell("ip -batch - <<END\n" + batch + "\nEND"); }

void AddDevices(const Words& names) {
  std::string links;
  std::string devices;
  for (const std::string& name : names) {
    const std::string link = "d" + name.substr(3);
    const std::string add = fmt::format("link add name {} up type dummy\n", link);
    if (links.find(add) == std::string::npos) links += add;
    devices += fmt::format("link add {} type {} netdev {}\n", name, name.substr(0, 3), link);
  }
  Shell(fmt::format("ip -batch - <<END\n{}END\nrdma -b - <<END\n{}END", links, devices));
}

void AddMixedCard() {
  Shell(R"(ip link add name e0 up type dummy
           /run/portcap/modprobe portcap_mixed ib_port=1 netdev=e0 pkeys=0xffff,0x8001,0,0x0002
           [ -e /sys/module/ib_ipoib ] || /run/portcap/modprobe ib_ipoib)");
}

Host ReadHost() { return *Must(DefaultEnvironment().host->Current()); }

Host AwaitGid(const std::string& address) {
  const Gid gid = IpAddress::Parse(address).value().ToGid();
  const auto has_gid = [&](const Port& port) {
    return std::ranges::count(port.gids, gid, &GidEntry::gid) > 0;
  };
  Host host;
  const auto settled = [&] {
    host = ReadHost();
    return std::ranges::any_of(host.table.ports, has_gid) &&
           std::ranges::none_of(host.ip.value().addresses, &LocalAddress::tentative);
  };
  if (Eventually(Deadline(kTimeout), settled)) return host;
  throw std::runtime_error(std::ranges::any_of(host.table.ports, has_gid)
                               ? "an address is still tentative"
                               : address + " has no GID");
}

Words PortcapCommand(Words arguments) {
  const char* program = std::getenv("PORTCAP");
  if (program == nullptr) throw std::runtime_error("set PORTCAP to the path of the portcap binary");
  arguments.insert(arguments.begin(), program);
  return arguments;
}

Words PeerCommand(Words arguments) {
  const std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe");
  arguments.insert(arguments.begin(), self.parent_path() / "rdmacm_peer");
  return arguments;
}

Address AddressOf(const std::string& text, const Host& host) {
  return Must(LookUpAddress(text, host.links)).front();
}

Result<CmId> AskKernel(const Address& destination, const std::optional<Address>& source) {
  CmId id = Must(CmId::Create(Must(DefaultEnvironment().channels->Open())));
  std::optional<sockaddr_storage> from;
  if (source) from = Endpoint{*source}.ToSockaddr();
  PORTCAP_TRY(id.ResolveAddress(from, Endpoint{destination, 1}.ToSockaddr(), Deadline(kTimeout)));
  const CmEvent event = Must(AwaitEvent(id.channel(), Deadline(2 * kTimeout))).value();
  if (event.type != CmEventType::kAddrResolved) return SystemError("resolve", -event.status);
  return id;
}

std::string PortOf(const Host& host, const CmBinding& binding) {
  for (const Port& port : host.table.ports) {
    if (port.device.index == binding.device_index && port.number == binding.port)
      return port.Name();
  }
  return "a port that is not in the table";
}

Ends ConnectToSelf(const Address& address, const ConnectionOptions& server,
                   const ConnectionOptions& client) {
  Listener listener = Must(Listener::Open(std::array{Endpoint{address}}));
  auto accepted = std::async(std::launch::async, [&] {
    return Must(Must(listener.AwaitRequest(kDefaultTimeout)).Accept(server));
  });
  Connection connection =
      Must(Connect(std::array{Endpoint{address, listener.endpoints()[0].port}}, client));
  return {std::move(connection), accepted.get()};
}

}  // namespace portcap::lab
