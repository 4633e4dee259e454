// Files that are refused, and what their authors are told.

#include <fmt/core.h>

#include "portcap/addr/snapshot.h"
#include "portcap/base/file.h"
#include "portcap/base/testing.h"
#include "portcap/fabric/file/file.h"

namespace portcap::fabric {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

struct Case {
  std::string text;
  std::string words;  // In the cause or the remedy.
};

// Each text follows `start`, and its fault is on its last line.
void ExpectRefused(const std::string& start, std::initializer_list<Case> cases) {
  for (const auto& [text, words] : cases) {
    SCOPED_TRACE(text.substr(0, 200));
    const std::string whole = start + text;
    const Result<Description> result = ParseFabric(whole, "f.toml");
    const std::string place = fmt::format("f.toml:{}: ", std::ranges::count(whole, '\n') + 1);
    ASSERT_THAT(result, FailsWith(ErrorCode::kInvalidFile, ""));
    EXPECT_THAT(result.error().cause, StartsWith(place));
    EXPECT_THAT(result.error().cause + "; " + result.error().remedy, HasSubstr(words));
  }
}

std::string Repeat(std::string_view piece, int times) {
  std::string text;
  while (times-- > 0) text += piece;
  return text;
}

constexpr const char* kHost = "format = 1\n[[host]]\nname = 'a'\n";

std::string InPort(std::string_view protocol) {
  return fmt::format("{}[[host.port]]\nname = 'd/1'\nprotocol = '{}'\n", kHost, protocol);
}

TEST(RefusalTest, FaultsThatAreNarrowedToNothing) {
  ExpectRefused(std::string(kHost) + "[[wire]]\nname = 'w'\n",
                {{"from = 'b'", "no host named \"b\"; use a"},
                 {"larger_than = -1", "65535"},
                 {"gbps = 0", "Gb/s"},
                 {"gbps = nan", "Gb/s"}});
}

TEST(RefusalTest, WhatIsNoFabricFile) {
  ExpectRefused("", {{"", "start it with: format = 1"},
                     {"{\"kind\": \"portcap snapshot\"}", "is not TOML"},
                     {"\xff\xfe", "UTF-8"},
                     {"format = 1\nformat = 1", "is not TOML"},
                     {"format = '1'", "format cannot be \"1\""},
                     {"format = 0", "format cannot be 0"},
                     {"galaxy = 1\nformat = 2", "has format 2, and this portcap reads up to 1"},
                     {"format = 1", "has no hosts"}});
  EXPECT_THAT(LoadFabric("absent.toml"), FailsWith(ErrorCode::kInvalidFile, "absent.toml"));
  EXPECT_THAT(LoadFabric("/dev/zero"), FailsWith(ErrorCode::kInvalidFile, "larger than"));
  EXPECT_THAT(ParseFabric(std::string(17 << 20, ' '), "f"),
              FailsWith(ErrorCode::kInvalidFile, "larger than"));
}

TEST(RefusalTest, NestingThatWouldOverflowTheStack) {
  const std::string key = Repeat("a.", 100'000) + "a";
  ExpectRefused("format = 1\n", {{key + " = 1", "16 deep"},
                                 {"[" + key + "]", "16 deep"},
                                 {Repeat("'='.", 100'000) + "a = 1", "16 deep"},
                                 {"a = " + Repeat("[", 100'000), "16 deep"},
                                 {R"(a = ["""x"""", '\', "\"#", {)" + key + " = 1}]", "16 deep"},
                                 {"a = '''\n\"'''\n" + key + " = 1", "16 deep"}});
  const std::string harmless = Repeat("[.", 20);
  ExpectRefused("format = 1 # " + harmless + "\n", {{"a = '" + harmless + "'", "is not a key"}});
}

TEST(RefusalTest, TheTopAndWires) {
  ExpectRefused("format = 1\n",
                {{"hosts = []", "\"hosts\" is not a key of a fabric"},
                 {R"("\u001b[2J" = 1)", R"("\x1b[2J")"},
                 {"seed = -1", "a whole number from 0"},
                 {"seed = 1.0", "seed cannot be 1.0"},
                 {"seed = 2026-01-01", "a date"},
                 {"quirks_off = ['all']", "\"no_af_ib_on_roce\""},
                 {"[host]", "[[double brackets]]"},
                 {"wire = ['lan']", "a table; its keys are name, routers"},
                 {"[[wire]]", "this wire has no name"},
                 {"wire = [{name = 'w'},\n{name = 'w'}]", "already a wire named w"},
                 {"wire = [{name = 'w', drop = 5}]", "from 0 to 1"},
                 {"wire = [{name = 'w', drop = nan}]", "from 0 to 1"},
                 {"wire = [{name = 'w', delay = 5}]", "\"2s\""},
                 {"wire = [{name = 'w', delay = '5'}]", "\"2s\""},
                 {"wire = [{name = 'w', routers = ['192.0.2.1/24']}]", "an IP address"},
                 {"wire = [{name = 'w', routers = ['192.0.2.1', '192.0.2.1']}]", "twice"},
                 {"host = [{name = 'a b'}]", "letters, digits"},
                 {"host = [" + Repeat("{},", 10'001) + "]", "at most 10000"}});
}

TEST(RefusalTest, Hosts) {
  ExpectRefused(kHost,
                {{"[[host]]\nname = 'a'", "already a host named a"},
                 {"nmae = 'b'", "the keys here are name, port, link"},
                 {"ephemeral_ports = [9, 8]", "not a range"},
                 {"ephemeral_ports = [0, 8]", "from 1 to 65535"},
                 {"port = [{name = 'd', protocol = 'roce'}]", "DEVICE/NUMBER"},
                 {"port = [{name = 'd/0', protocol = 'roce'}]", "DEVICE/NUMBER"},
                 {"port = [{name = 'd%d/1', protocol = 'roce'}]", "DEVICE/NUMBER"},
                 {"port = [{name = 'd/2', protocol = 'roce'}]", "no d/1"},
                 {"port = [{name = 'd/1'}]", "this port has no protocol"},
                 {"port = [{name = 'd/1', protocol = 'ib'}]", R"("infiniband", "roce" or "iwarp")"},
                 {"link = [{name = 'lo'}]", "already has a netdev named lo"},
                 {"link = [{name = 'sixteen_bytes_16'}]", "1 to 15 bytes"},
                 {"link = [{name = 'eth0:1'}]", "a name that Linux takes"},
                 {"link = [{name = 'fifteen_bytes15', vlan = [{id = 1}]}]", "too long for Linux"},
                 {"device = [{name = 'd'}]", "no RDMA ports"}});
}

TEST(RefusalTest, EthernetPorts) {
  ExpectRefused(
      InPort("roce"),
      {{"pkeys = [0xffff]", "pkeys is for InfiniBand ports, and d/1 is roce"},
       {"wire = 'lan'", "no wire named \"lan\""},
       {"state = 'init'", R"("active" or "down")"},
       {"rate = 99", "56, 100, 200"},
       {"mtu = 100", "from 352"},
       {"roce_versions = []", "is empty"},
       {"roce_versions = [2]\ndefault_gid_type = 'roce_v1'", "write \"roce_v2\""},
       {"caps = {fast = true}", "ib_mgmt, tech_ib"},
       {"caps = {af_ib = 'no'}", "true or false"},
       {"caps = {iw_cm = true}", "two connection managers"},
       {"addresses = '192.0.2.1/24'", "a list"},
       {"addresses = ['192.0.2.1']", "its subnet's length"},
       {"addresses = ['127.0.0.2/8']", "not loopback"},
       {"addresses = ['::ffff:192.0.2.1/120']", "IPv4-mapped"},
       {"addresses = ['192.0.2.1/24',\n'192.0.2.1/25']", "eth0 already has 192.0.2.1"},
       {"mtu = 1279\naddresses = ['2001:db8::1/64']", "IPv6 needs an MTU of 1280"},
       {"vlan = [{id = 4095}]", "from 1 to 4094"},
       {"vlan = [{id = 5}, {id = 5, name = 'v5'}]", "already has VLAN 5"},
       {"vlan = [{id = 5, name = 'v15'}]", "ends in the VLAN's id"},
       {"[[host.port]]\nprotocol = 'iwarp'\nname = 'd/1'", "already has a port named d/1"}});
}

TEST(RefusalTest, InfiniBandPorts) {
  ExpectRefused(InPort("infiniband"),
                {{"vlan = [{id = 1}]", "vlan is for Ethernet ports"},
                 {"mtu = 1500", "2048 or 4096"},
                 {"pkeys = []", "first pkey slot is empty"},
                 {"pkeys = [0x8000, 0xffff]", "first pkey slot is empty"},
                 {"pkeys = [0x10000]", "16 bits"},
                 {"pkeys = ['8001']", "such as 0x8001"},
                 {"child = [{pkey = 0x8000}]", "other than 0"},
                 {"child = [{pkey = 0x7fff}]", "already has a netdev in the partition"}});
}

TEST(RefusalTest, WhatOneWireCannotHold) {
  ExpectRefused(
      R"(format = 1
      wire = [{name = 'w', routers = ['192.0.2.254']}]
      [[host]]
      name = 'a'
      port = [{name = 'd/1', protocol = 'roce', wire = 'w', addresses = ['192.0.2.1/24']}]
      [[host]]
      name = 'b'
      port = [{name = 'd/1', )",
      {{"protocol = 'infiniband', wire = 'w'}]", "wire w has an ethernet port (line 5)"},
       {"protocol = 'roce'}]", "d/1 has no wire"},
       {"protocol = 'roce', wire = 'x'}]", "or use w"},
       {"protocol = 'iwarp', wire = 'w', addresses = ['192.0.2.1/25']}]",
        "eth0 of host a has it (line 5), and so has eth0 of host b"},
       {"protocol = 'roce', wire = 'w', addresses = ['192.0.2.254/24']}]", "a router has it"}});
}

TEST(RefusalTest, Routes) {
  ExpectRefused(
      kHost + std::string("link = [{addresses = ['192.0.2.1/24']}, {}]\nroute = [{"),
      {{"to = 'default'}]", "leads nowhere"},
       {"to = 'default', via = '198.51.100.1'}]", "in no subnet of this host"},
       {"to = 'default', via = '192.0.2.9', netdev = 'eth1'}]", "in no subnet of eth1"},
       {"to = 'default', via = '192.0.2.1'}]", "another host"},
       {"to = 'default', via = 'fe80::1'}]", "add netdev"},
       {"to = 'default', netdev = 'eth2'}]", R"("eth0" or "eth1")"},
       {"to = 'default', netdev = 'eth0', source = '192.0.2.9'}]", "this host's addresses"},
       {"to = 'there', netdev = 'eth0'}]", "a subnet such as"},
       {"to = '198.51.100.9/24', netdev = 'eth0'}]", "\"198.51.100.0/24\""},
       {"to = '2001:db8::/64', via = '192.0.2.9'}]", "an IPv6 address"},
       {"to = '192.0.2.0/24', netdev = 'eth1'}]", "already has a route"}});
}

TEST(RefusalTest, DevicesAndChanges) {
  ExpectRefused(InPort("roce") + "[[host.device]]\n",
                {{"name = 'e'", "write \"d\""},
                 {"name = 'd'\nread_depth = 256", "from 0 to 255"},
                 {"name = 'd'\nack_delay = 32", "from 0 to 31"},
                 {"name = 'd'\nmpa = {crc = true}", "mpa is for iWARP"},
                 {"name = 'd'\nmpa = {revision = 1, peer_to_peer = true}", "no peer-to-peer mode"},
                 {"name = 'd'\n[[host.device]]\nname = 'd'", "already has settings for d"}});
  ExpectRefused(InPort("roce") + "[[change]]\nat = '1s'\n",
                {{"action = 'explode'", "\"port_down\""},
                 {"action = 'silence_host'\nhost = 'a'\ntarget = 'd'", "a whole host"},
                 {"action = 'port_up'\nhost = 'b'", "no host named \"b\"; use a"},
                 {"action = 'port_up'\nhost = 'a'\ntarget = 'd'", "write \"d/1\""},
                 {"action = 'remove_device'\nhost = 'a'\ntarget = 'd/1'", "write \"d\""}});
}

TEST(RefusalTest, Snapshots) {
  const TemporaryDirectory directory = Must(TemporaryDirectory::Create());
  const std::string bare = directory.path() / "bare.json";
  Must(ReplaceFile(bare, WriteSnapshot(Host{})));
  const std::string stored = "snapshot = 'tests/compatibility/snapshot_v1.json'";
  ExpectRefused(kHost, {{"snapshot = 'absent.json'", "cannot read absent.json"},
                        {"snapshot = 'docs/fabric-files.md'", "take it again"},
                        {"snapshot = '" + bare + "'", "taken from a sysroot"},
                        {stored + "\nroute = []", "not a key of a host from a snapshot"},
                        {stored + "\nwires = {'rxe9/1' = 'w'}", "rxe0/1 and siw0/1"},
                        {stored + "\nwires = {'rxe0/1' = 'w'}", "no wire named"},
                        {stored + "\n[[host]]\nname = 'b'\n" + stored, "on wire ib twice"}});
  ExpectRefused("format = 1\nwire = [{name = 'w'}]\n",
                {{"host = [{name = 'a', " + stored + "}]", "this host has no wires"}});
}

}  // namespace
}  // namespace portcap::fabric
