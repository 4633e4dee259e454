#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "portcap/base/printable.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/linux/fake_sysroot.h"
#include "portcap/tests/cli/run_portcap.h"

namespace portcap {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// One line a port, of these keys' values.
std::vector<std::string> Rows(const Document& document, const Arguments& keys = {"name"}) {
  std::vector<std::string> rows;
  for (const Document& port : document.at("ports")) {
    std::vector<std::string> cells;
    for (const std::string& key : keys) {
      const Document& value = port.at(key);
      cells.push_back(value.is_string() ? value.get<std::string>() : value.dump());
    }
    rows.push_back(Join(cells, " "));
  }
  return rows;
}

TEST(PortsTest, KeepsTheJsonContract) {
  const Document ports = PortcapJson({"ports", "--snapshot", kSnapshot}).at("ports");
  ASSERT_EQ(ports.size(), 4U);
  ExpectKeys(ports[0], R"({"name": "mixed0/1", "device": "mixed0", "port": 1,
      "protocol": "infiniband", "link_layer": "infiniband", "state": "active",
      "arp_type": "infiniband", "netdevs": ["ib0", "ib0.8002"],
      "gids": [{"index": 0, "gid": "fe80::200:c0ff:ee00:1", "type": "ib", "netdev": null}],
      "pkeys": [{"index": 0, "value": "0xffff", "full_member": true},
                {"index": 1, "value": "0x8001", "full_member": true},
                {"index": 3, "value": "0x0002", "full_member": false}]})");
  ExpectKeys(ports[0].at("caps"),
             R"({"ib_mgmt": true, "tech_ib": true, "af_ib": true, "ipoib": true})");

  ExpectKeys(ports[1], R"({"name": "mixed0/2", "device": "mixed0", "port": 2, "protocol": "roce",
      "link_layer": "ethernet", "arp_type": "ether", "netdevs": ["e0"], "lid": null})");
  ExpectKeys(ports[1].at("caps"),
             R"({"ib_mgmt": true, "tech_ib": false, "af_ib": true, "ipoib": false})");
  ExpectKeys(ports[1].at("gids").at(2),
             R"({"index": 2, "gid": "::ffff:198.51.100.1", "type": "roce_v1", "netdev": "e0"})");
  ExpectKeys(ports[2].at("gids").at(3), R"({"type": "roce_v2", "netdev": "e1.100"})");

  ExpectKeys(ports[3], R"({"name": "siw0/1", "protocol": "iwarp", "link_layer": "ethernet",
      "arp_type": "ether", "pkeys": [], "mtu": 1024, "max_mtu": null,
      "gids": [{"index": 0, "gid": "200:0:3::", "type": "iwarp", "netdev": "e2"}]})");
  ExpectKeys(ports[3].at("caps"),
             R"({"ib_mgmt": false, "tech_ib": false, "af_ib": false, "ipoib": false})");
}

TEST(PortsTest, IsTheDefaultCommandAndShowsOneRowAPort) {
  const ProcessResult run = Portcap({"--snapshot", kSnapshot});
  EXPECT_EQ(run.status, 0);
  EXPECT_EQ(run.output,
            "PORT      PROTOCOL    STATE   CAPS                         RATE      MTU   NETDEVS\n"
            "mixed0/1  InfiniBand  active  ib_mgmt tech_ib af_ib ipoib  56 Gb/s   ?     ib0 +1\n"
            "mixed0/2  RoCE        active  ib_mgmt af_ib                40 Gb/s   ?     e0\n"
            "rxe0/1    RoCE        active  ib_mgmt af_ib                2.5 Gb/s  1024  e1 +1\n"
            "siw0/1    iWARP       active  iw_cm                        2.5 Gb/s  1024  e2\n");
  EXPECT_THAT(run.errors, HasSubstr("mixed0 cannot be opened: "));
}

TEST(PortsTest, VerboseAddsSlotsLimitsAndReasons) {
  const std::string output = Portcap({"-v", "--snapshot", kSnapshot}).output;
  for (const char* line :
       {"pkey 3 +0x0002 +limited member\n", "GID 3 +::ffff:198.51.100.129 +RoCE v2 +e1.100\n",
        "MTU +1024, at most 4096\n", "MTU +1024\n", "unknown +max_mtu: the driver gives 256",
        "private data +56 bytes in a request", "read depth +128 outgoing"}) {
    EXPECT_THAT(output, ContainsRegex(line));
  }
}

TEST(PortsTest, SelectsByDevicePortOrNetdev) {
  const auto select = [](Arguments names) {
    names.insert(names.end(), {"--snapshot", kSnapshot});
    return Rows(PortcapJson(names));
  };
  EXPECT_THAT(select({"mixed0"}), ElementsAre("mixed0/1", "mixed0/2"));
  EXPECT_THAT(select({"ports", "mixed0/2"}), ElementsAre("mixed0/2"));
  EXPECT_THAT(select({"siw0:1", "ib0.8002"}), ElementsAre("mixed0/1", "siw0/1"));
  for (const char* name : {"mixed0/3", "mixed", "mgmt0"}) {
    ExpectFailure({name, "--snapshot", kSnapshot}, 2, "invalid_argument", name);
  }
}

// What stdout shows on a terminal, under these variables.
std::string OnATerminal(const std::string& variables) {
  const Fd terminal(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  EXPECT_EQ(unlockpt(terminal.get()), 0);
  const std::string script = variables + R"( "$0" siw0 --snapshot )" + kSnapshot + R"( >"$1")";
  EXPECT_EQ(Shell(script, ptsname(terminal.get())).status, 0);
  std::string shown;
  for (char c = 0; read(terminal.get(), &c, 1) == 1;) shown += c;
  EXPECT_THAT(shown, HasSubstr("iWARP"));
  return shown;
}

TEST(PortsTest, ColoursOnlyATerminalThatWantsIt) {
  EXPECT_THAT(OnATerminal("TERM=xterm NO_COLOR="), HasSubstr("\x1b[32mactive\x1b[0m"));
  EXPECT_THAT(OnATerminal("TERM=xterm NO_COLOR=1"), Not(HasSubstr("\x1b")));
  EXPECT_THAT(OnATerminal("TERM=dumb NO_COLOR="), Not(HasSubstr("\x1b")));
  EXPECT_THAT(Shell(R"(TERM=xterm NO_COLOR= "$0" --snapshot "$1")", kSnapshot).output,
              testing::AllOf(HasSubstr("active"), Not(HasSubstr("\x1b"))));
}

class SysrootTest : public testing::Test, protected FakeSysroot {
 protected:
  Arguments Here(Arguments arguments = {}) const {
    arguments.insert(arguments.end(), {"--sysroot", root()});
    return arguments;
  }
};

TEST_F(SysrootTest, SortsNaturally) {
  for (const char* device : {"mlx5_10", "mlx5_2", "mlx5_bond_0"}) AddPort(device, 1, "Ethernet");
  EXPECT_THAT(Rows(PortcapJson(Here())), ElementsAre("mlx5_2/1", "mlx5_10/1", "mlx5_bond_0/1"));
}

TEST_F(SysrootTest, FitsAHundredColumnsWithoutCuttingAName) {
  for (const std::size_t length : {20U, 30U, 40U, 63U}) {  // The kernel allows 63.
    const std::string device(length, 'd');
    AddPort(device, 1, "InfiniBand");
    Write(device + "/ports/1/state", "5: ACTIVE_DEFER");
    AddPort(device, 2, "Ethernet");
    Write(device + "/ports/2/gid_attrs/ndevs/0", "enp216s0f0np0v1");
    const std::string output = Portcap(Here()).output;
    EXPECT_THAT(output, ContainsRegex(device + "/1 +InfiniBand +active_defer"));
    for (const std::string_view line : Split(output, '\n')) EXPECT_LE(line.size(), 100U) << line;
  }
}

TEST_F(SysrootTest, ControlCharactersNeverReachTheTerminal) {
  const std::string evil = "x\x1b[2J\a\r\xc2\x9b\xff";
  AddPort(evil, 1, "Ethernet");
  for (const char* file : {"node_desc", "fw_ver", "ports/1/state", "ports/1/gid_attrs/ndevs/0"}) {
    Write(evil + "/" + file, evil);
  }
  Write(evil + "/ports/1/rate", "1 Gb/sec (" + evil + ")");
  MakeDirectory("unread" + evil);
  const Arguments commands[] = {
      {}, {"-v"}, {"--json"}, {"snapshot"}, {"no" + evil}, {"route", "ib:fe80::9"}, {"--" + evil}};
  for (const Arguments& command : commands) {
    const ProcessResult run = Portcap(Here(command));
    const std::string shown = run.output + run.errors;
    EXPECT_THAT(shown, HasSubstr("[2J"));
    EXPECT_EQ(shown.find_first_of("\x1b\a\r\x9b\xff"), std::string::npos) << Printable(shown);
  }
}

TEST_F(SysrootTest, WhatCannotBeReadIsNullWithAReason) {
  MakeDirectory("bare/ports/1");
  const Document port = PortcapJson(Here()).at("ports").at(0);
  ExpectKeys(port, R"({"name": "bare/1", "protocol": "unknown", "link_layer": "unknown",
      "state": null, "arp_type": null, "netdevs": null, "gids": null, "pkeys": null})");
  ExpectKeys(port.at("caps"),
             R"({"ib_mgmt": null, "tech_ib": null, "af_ib": null, "ipoib": null})");
  for (const char* key : {"protocol", "link_layer", "state", "netdevs", "gids", "pkeys", "driver",
                          "pci_address", "numa_node", "lanes", "max_mtu"}) {
    EXPECT_TRUE(port.at("unknown").contains(key)) << key;
  }
  EXPECT_THAT(Portcap(Here()).output, ContainsRegex("bare/1 +unknown( +\\?){5}\n"));
}

TEST_F(SysrootTest, AHungDeviceTimesOutAndTheRestAreShown) {
  AddPort("a", 1, "InfiniBand");
  AddPort("b", 1, "InfiniBand");
  MakeFifo("a/ports/1/state");
  const ProcessResult run = Portcap(Here({"--timeout", "1s"}));
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.output, ContainsRegex("a/1 +InfiniBand +timed out.*\nb/1 +InfiniBand +active"));
  EXPECT_THAT(run.errors, HasSubstr("a timed out"));
  const Document document = PortcapJson(Here({"--timeout", "900ms"}));
  EXPECT_THAT(Rows(document, {"name", "timed_out", "state"}),
              ElementsAre("a/1 true null", "b/1 false active"));
  ExpectKeys(document.at("ports").at(0).at("unknown"), R"({"state": "timed out after 900 ms"})");
}

TEST_F(SysrootTest, AnUnreadDeviceFailsTheListingIfItIsNamedOrAlone) {
  MakeLink("scif0", "nowhere");
  EXPECT_EQ(PortcapJson(Here(), 1).at("unread").size(), 1);
  AddPort("a", 1, "InfiniBand");
  EXPECT_EQ(Portcap(Here()).status, 0);
  const ProcessResult run = Portcap(Here({"a", "scif0/1"}));
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.output, HasSubstr("a/1"));
  EXPECT_THAT(run.errors, HasSubstr("scif0 could not be read: "));
}

TEST_F(SysrootTest, AHostWithoutRdmaListsNothingAndSaysWhatToTry) {
  for (const char* gone : {"none", "../infiniband", "../../../sys"}) {
    SCOPED_TRACE(gone);
    Remove(gone);
    const ProcessResult run = Portcap(Here());
    EXPECT_EQ(run.status, 0);
    EXPECT_EQ(run.output, "");
    EXPECT_THAT(run.errors, ContainsRegex("No RDMA ports.*modprobe.*rdma link add"));
    ExpectKeys(PortcapJson(Here()), R"({"ports": []})");
  }
}

TEST_F(SysrootTest, AnotherDirectoryIsBadInput) {
  ExpectFailure({"--sysroot", root() / "sys"}, 2, "invalid_file", "is not a sysroot");
  ExpectFailure({"--sysroot", kSnapshot}, 2, "invalid_file", "is not a sysroot");
}

TEST_F(SysrootTest, ASnapshotGivesTheSameAnswersAsItsSource) {
  AddPort("a", 1, "InfiniBand");
  AddPort("a", 2, "Ethernet");
  MakeDirectory("bare/ports/1");
  MakeDirectory("unread");
  const std::string file = root() / "saved.json";
  ASSERT_EQ(Portcap(Here({"snapshot", "-o", file})).status, 0);
  for (Arguments command : {Arguments{"--json"}, {"-v"}, {"ports"}, {"route", "ib:fe80::9"}}) {
    const ProcessResult source = Portcap(Here(command));
    command.insert(command.end(), {"--snapshot", file});
    const ProcessResult saved = Portcap(command);
    EXPECT_EQ(saved.status, 0) << saved.errors;
    EXPECT_EQ(saved.output, source.output);
    EXPECT_EQ(saved.errors, source.errors);
  }
}

// Trees from the test data of gpud, procfs and hwloc, which are not ours to ship.
class CapturedTreeTest : public testing::Test {
 protected:
  void SetUp() override {
    const char* trees = std::getenv("PORTCAP_SYSFS_TREES");
    if (trees == nullptr || !std::filesystem::is_directory(trees)) {
      GTEST_SKIP() << "PORTCAP_SYSFS_TREES does not name a directory of captured trees";
    }
    trees_ = trees;
  }

  Document Read(const char* tree) const { return PortcapJson({"--sysroot", trees_ / tree}); }

 private:
  std::filesystem::path trees_;
};

TEST_F(CapturedTreeTest, GpudHasEightInfiniBandPortsAndOneRocePort) {
  std::vector<std::string> expected;
  for (const char digit : std::string("01456789")) {
    expected.push_back(std::string("mlx5_") + digit + "/1 infiniband true active 400.0");
  }
  expected.emplace_back("mlx5_bond_0/1 roce true active 200.0");
  EXPECT_EQ(Rows(Read("gpud-h100"), {"name", "protocol", "inferred", "state", "rate_gbps"}),
            expected);
}

TEST_F(CapturedTreeTest, ProcfsIsReadDespiteItsOddFiles) {
  EXPECT_THAT(Rows(Read("procfs"), {"name", "protocol", "inferred", "physical_state", "lanes"}),
              ElementsAre("hfi1_0/1 infiniband true link_up 4X EDR",
                          "mlx4_0/1 infiniband true link_up 4X QDR",
                          "mlx4_0/2 infiniband true link_up 4X QDR",
                          "mlx5_0/1 infiniband true null 1X EDR"));
}

TEST_F(CapturedTreeTest, HwlocHasOneGidAndOnePkeyInUse) {
  const Document ports = Read("hwloc-32em64t").at("ports");
  ASSERT_EQ(ports.size(), 1U);
  ExpectKeys(ports[0], R"({"name": "mlx4_0/1", "protocol": "infiniband", "inferred": false,
      "state": "active", "rate_gbps": 56.0, "lid": 932, "netdevs": ["ib0"],
      "pci_address": "0000:82:00.0", "numa_node": 1,
      "gids": [{"index": 0, "gid": "fe80::2:c903:f9:bfa1", "type": "ib", "netdev": null}],
      "pkeys": [{"index": 0, "value": "0xffff", "full_member": true}]})");
}

}  // namespace
}  // namespace portcap
