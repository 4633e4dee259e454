#include "portcap/tests/differential/rig.h"

#include <fmt/core.h>

#include <map>

#include "portcap/base/file.h"
#include "portcap/tests/lab/fixture.h"

namespace portcap::differential {
namespace {

// Nobody is at the far end of a cable, so a neighbour is as silent here as in our fabric.
constexpr char kSingle[] = R"(
  link add name e0 up type veth peer name far0
  link set far0 up)";

constexpr char kBonded[] = R"(
  link add name e0 up type bond mode active-backup fail_over_mac active
  link add name near0 type veth peer name far0
  link add name near1 type veth peer name far1
  link set far0 up
  link set far1 up
  link set near0 master e0
  link set near1 master e0)";

constexpr char kWithoutRdma[] = R"(
  link add name plain up type veth peer name far
  link set far up
  address add 203.0.113.1/24 dev plain)";

constexpr char kAddresses[] = R"(
  link set {0} up
  address replace 192.0.2.1/24 dev {0}
  address replace 192.0.2.3/24 dev {0}
  address replace fe80::1/64 dev {0} nodad
  address replace 2001:db8::1/64 dev {0} nodad)";

constexpr char kPlugCard[] = R"(
  /run/portcap/modprobe portcap_mixed ib_port=1 netdev=e0 pkeys=0xffff,0x8001,0,0x0002
  [ -e /sys/module/ib_ipoib ] || /run/portcap/modprobe ib_ipoib)";

constexpr char kUnplugCard[] = "/run/portcap/modprobe -r portcap_mixed";

constexpr char kBesideInfiniBand[] = R"(
  address replace 198.51.100.1/24 dev e0
  link add link ib0 name full up type ipoib pkey 0x8001
  link add link ib0 name limited up type ipoib pkey 0x8002
  link add link ib0 name absent up type ipoib pkey 0x8003
  address add 10.0.1.1/24 dev full
  address add 10.0.2.1/24 dev limited
  address add 10.0.3.1/24 dev absent)";

constexpr char kBesideRoce[] = R"(
  link set ib0 up
  address add 198.51.100.1/24 dev ib0)";

const std::map<std::string_view, std::string_view> kIpAddresses = {{"v4", "192.0.2.1"},
                                                                   {"second", "192.0.2.3"},
                                                                   {"v6", "2001:db8::1"},
                                                                   {"link_local", "fe80::1"},
                                                                   {"unscoped", "fe80::1"},
                                                                   {"any4", "0.0.0.0"},
                                                                   {"any6", "::"},
                                                                   {"loop4", "127.0.0.1"},
                                                                   {"loop6", "::1"},
                                                                   {"silent4", "192.0.2.2"},
                                                                   {"silent6", "2001:db8::2"},
                                                                   {"unrouted4", "198.18.0.1"},
                                                                   {"unrouted6", "2001:db8:1::1"},
                                                                   {"plain", "203.0.113.1"},
                                                                   {"other_port", "198.51.100.1"},
                                                                   {"full", "10.0.1.1"},
                                                                   {"limited", "10.0.2.1"},
                                                                   {"absent", "10.0.3.1"}};

const std::map<std::string_view, std::string_view> kGids = {{"any_gid", "::"},
                                                            {"loop_gid", "::1"},
                                                            {"silent_gid", "fe80::99"},
                                                            {"unrouted_gid", "fec0::99"},
                                                            {"group_gid", "ff12:401b:ffff::7"}};

void Await(std::string_view what, const auto& done) {
  if (!Eventually(Deadline(lab::kTimeout), done)) {
    throw std::runtime_error(fmt::format("gave up waiting for {}", what));
  }
}

// IPoIB has no carrier until it has joined its broadcast group.
void AwaitCarrier(std::string_view link) {
  const std::string file = fmt::format("/sys/class/net/{}/carrier", link);
  Await(file, [&] { return ReadFile(file).value_or("") == "1\n"; });
}

}  // namespace

const std::vector<Column>& Columns() {
  static const std::vector<Column> columns = {
      {"rxe",
       "rxe0/1",
       "e0",
       {.ack_delay = 15, .can_flush = true},
       "rdma link add rxe0 type rxe netdev e0",
       "rdma link delete rxe0",
       "ip link set far0 down",
       "ip link set far0 up"},
      {"siw",
       "siw0/1",
       "e0",
       {},
       "rdma link add siw0 type siw netdev e0",
       "rdma link delete siw0",
       "ip link set far0 down",
       "ip link set far0 up"},
      {"mixed_ib",
       "mixed0/1",
       "ib0",
       {.ack_delay = 12},
       kPlugCard,
       kUnplugCard,
       "echo down >/sys/module/portcap_mixed/parameters/ib_state",
       "echo active >/sys/module/portcap_mixed/parameters/ib_state"},
      {"mixed_roce",
       "mixed0/2",
       "e0",
       {.ack_delay = 12},
       kPlugCard,
       kUnplugCard,
       "echo down >/sys/module/portcap_mixed/parameters/roce_state",
       "echo active >/sys/module/portcap_mixed/parameters/roce_state"}};
  return columns;
}

Rig::Rig(const Column& column, Cabling cabling) : column_(column) {
  lab::Ip(std::string(cabling == Cabling::kBonded ? kBonded : kSingle) + kWithoutRdma);
  SetPlugged(true);
}

Address Rig::AddressNamed(std::string_view name) const {
  if (name == "gid") return IbAddress{port().gids.front().gid};
  if (kGids.contains(name)) return IbAddress{Gid::Parse(kGids.at(name)).value()};
  const auto address = IpAddress::Parse(kIpAddresses.contains(name) ? kIpAddresses.at(name) : name);
  if (!address) throw std::runtime_error(fmt::format("no address is named '{}'", name));
  return name == "link_local" ? address->WithScope(FindLink(host_.links, column_.link)->index)
                              : *address;
}

void Rig::SetPlugged(bool plugged) {
  lab::Shell(std::string(plugged ? column_.plug : column_.unplug));
  plugged_ = plugged;
  if (!plugged) return;

  const bool infiniband = column_.link != "e0";
  const bool card = column_.plug == kPlugCard;
  std::string batch = infiniband ? kBesideInfiniBand : "";
  if (card && !infiniband) batch = kBesideRoce;
  lab::Ip(fmt::format(kAddresses, column_.link) + batch);
  if (card) AwaitCarrier("ib0");
  if (infiniband) std::ranges::for_each(std::array{"full", "limited"}, AwaitCarrier);
  AwaitAddresses();
}

void Rig::AwaitAddresses() {
  Await("the port's addresses", [&] {
    host_ = lab::ReadHost();
    const auto local = [&](const Route& route) {
      return route.type == RouteType::kLocal && Address(route.to.address) == AddressNamed("v6");
    };
    const auto resolves = [&](std::string_view name) {
      return static_cast<bool>(Resolve(host_, AddressNamed(name)));
    };
    return IsActive(port()) && std::ranges::any_of(host_.ip.value().routes, local) &&
           std::ranges::all_of(std::array{"v4", "second", "v6", "link_local"}, resolves);
  });
}

void Rig::SetPortUp(bool up) {
  lab::Shell(std::string(up ? column_.port_up : column_.port_down));
  up_ = up;
  if (up) AwaitCarrier(column_.link);
  Await("the port's state",
        [&] { return IsActive(*FindPort(lab::ReadHost().table, column_.port)) == up; });
}

void Rig::FailOver() {
  const bool first = Must(ReadFile("/sys/class/net/e0/bonding/active_slave")) == "near0\n";
  lab::Ip(fmt::format("link set e0 type bond active_slave near{}", first ? 1 : 0));
  AwaitAddresses();
}

void Rig::Mend() {
  if (!plugged_) SetPlugged(true);
  if (!up_) SetPortUp(true);
}

}  // namespace portcap::differential
