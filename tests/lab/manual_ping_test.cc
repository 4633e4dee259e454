// `portcap ping --manual` and `--sweep` on the kernel's devices.

#include "portcap/tests/lab/fixture.h"

namespace portcap::lab {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class ManualPingTest : public LabTest {
 protected:
  static Words WithToken(const Words& arguments) {
    Words command = PortcapCommand(arguments);
    command.insert(command.begin(), {"env", "PORTCAP_PING_TOKEN=secret"});
    return command;
  }

  static Process Listen(const Words& command) {
    Process server = Must(Process::Start({.argv = WithToken(command)}));
    const auto listens = [&] { return server.output().find("listening on") != std::string::npos; };
    if (!Eventually(Deadline(kTimeout), listens)) throw std::runtime_error(server.output());
    return server;
  }

  // Both streams, after a check of the status.
  static std::string Ping(int status, Words arguments) {
    arguments.insert(arguments.begin(), {"ping", "--timeout", "20s"});
    const ProcessResult client = Finish(WithToken(arguments));
    EXPECT_EQ(client.status, status) << client.output << client.errors;
    return client.output + client.errors;
  }
};

TEST_F(ManualPingTest, WiresRxeAndSweepsSiw) {
  AddDevices({"rxe0", "siw1"});
  Ip("address add 198.51.100.1/24 dev d1\naddress add 192.0.2.1/24 dev d0\n"
     "address add 2001:db8::1/64 dev d0 nodad");
  AwaitGid("2001:db8::1");
  const Process server = Listen({"ping", "--listen", ":7471", "--manual", "--timeout", "20s"});

  EXPECT_THAT(Ping(0, {"127.0.0.1:7471", "--manual", "--tos", "106", "-s", "100001"}),
              ContainsRegex("GID +::ffff:192.0.2.1 .*RoCE v2.*MTU +1024 +1024"));
  EXPECT_THAT(Ping(0, {"[2001:db8::1]:7471", "--manual"}), ContainsRegex("GID +2001:db8::1 "));
  EXPECT_THAT(Ping(0, {"127.0.0.1:7471", "--sweep"}),
              ContainsRegex("rxe0/1 +ok +-\nsiw1/1 +- +ok\n"));
  // siw's handshake is TCP, so it does reach this server.
  EXPECT_THAT(Ping(1, {"198.51.100.1:7471"}), HasSubstr("If the server has --manual"));
  EXPECT_TRUE(Eventually(Deadline(kTimeout), [&] {
    return server.output().find("came through rdma_cm") != std::string::npos;
  })) << server.output();
}

// Index 0 is link-local, and here its netdev has no such address to route from.
TEST_F(ManualPingTest, ExplainsTheKernelsRefusalOfAGid) {
  AddDevices({"rxe0"});
  Ip("address add 192.0.2.1/24 dev d0");
  AwaitGid("192.0.2.1");
  Process server = Listen({"ping", "--listen", "127.0.0.1:7471", "--manual", "--once"});
  EXPECT_THAT(Ping(1, {"127.0.0.1:7471", "--manual", "--gid-index", "0"}),
              ContainsRegex("to RTR: .*link-local.*use GID index 1 on the client"));
  EXPECT_EQ(server.Wait(Deadline(kTimeout)), 1);
}

TEST_F(ManualPingTest, ExplainsSiwListeningThroughRdmaCm) {
  AddDevices({"siw0"});
  Ip("address add 192.0.2.1/24 dev d0");
  const Process server = Listen({"ping", "--listen", "192.0.2.1:7471"});
  EXPECT_THAT(Ping(1, {"192.0.2.1:7471", "--sweep"}), HasSubstr("both ends have --manual"));
}

}  // namespace
}  // namespace portcap::lab
