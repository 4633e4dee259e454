// Debian's own programs, between hosts a and b, and the table of them in docs/sim.md.

#include <fmt/core.h>

#include <csignal>

#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/tests/sim/fixture.h"

namespace portcap::sim {
namespace {

using testing::ContainsRegex;

// What the commands and the patterns find in their variables.
struct Transport {
  const char* name;
  const char* server;  // $A
  const char* client;  // $B
  const char* device;  // $DEV
  const char* port;    // $PORT
  const char* gid;     // $GID, the options that a program without rdma_cm needs
  bool iwarp = false;
};

constexpr Transport kTransports[] = {
    {"InfiniBand", "192.0.2.1", "192.0.2.2", "mixed0", "1", ""},
    {"RoCE", "198.51.100.1", "198.51.100.2", "mixed0", "2", "-g 3"},
    {"iWARP", "203.0.113.1", "203.0.113.2", "iwarp0", "1", "-g 0", true},
};

struct Unsupported {
  const char* reason;
  const char* message;  // What the client or the server fails with.
};

constexpr Unsupported kNoUd{"no UD", "unable to create QP: Operation not supported"};

struct Program {
  const char* name;
  const char* server;  // Empty if it runs alone.
  const char* client;
  const char* server_says;
  const char* client_says;
  std::optional<Unsupported> not_on_iwarp;
  bool listens = true;
  bool daemon = false;
};

constexpr const char* kBandwidth = "\n 65536 +50 +[0-9.]+ +[0-9.]*[1-9]";

constexpr Program kPrograms[] = {
    {"rping", "rping -s -C 3 -V -v -a $A", "rping -c -C 3 -V -v -a $A",
     "server ping data: rdma-ping-2: CDEF", "(^|\n)ping data: rdma-ping-2: CDEF"},
    {"ucmatose", "ucmatose -c 4 -m", "ucmatose -c 4 -m -s $A",
     "data transfers complete.*disconnected.*return status 0",
     "data transfers complete.*return status 0"},
    {"udaddy", "udaddy -c 2", "udaddy -c 2 -s $A", "data transfers complete.*return status 0",
     "data transfers complete.*return status 0", kNoUd},
    {"mckey", "mckey -m 239.1.2.3 -b $A", "mckey -m 239.1.2.3 -b $B -s",
     "joined dgid.*receiving data transfers.*data transfers complete.*return status 0",
     "joined dgid.*data transfers complete.*return status 0", kNoUd, false},
    {"cmtime", "cmtime -c 20", "cmtime -c 20 -s $A", "",
     "connect[ :]+[0-9.]+.*\ndestroy( id)?[ :]+[0-9.]+", std::nullopt, true, true},
    {"rdma_server", "rdma_server", "rdma_client -s $A", "rdma_server: end 0", "rdma_client: end 0"},
    {"rdma_xserver", "rdma_xserver -c x", "rdma_xclient -c x -s $A", "rdma_xserver: end 0",
     "rdma_xclient: end 0", Unsupported{"no XRC", "rdma_create_ep: Operation not supported"}},
    {"rstream", "rstream -S 4096 -C 10 -I 5 -T v", "rstream -S 4096 -C 10 -I 5 -T v -s $A",
     "custom +4k +10 +5 +400k", "custom +4k +10 +5 +400k"},
    {"ibv_devices", "", "ibv_devices | grep $DEV", "", "0\\s+025000[0-9a-f]{10}\n"},
    {"ibv_devinfo", "", "ibv_devinfo -v -d $DEV -i $PORT", "",
     "max_qp_rd_atom:\\s+128.*PORT_ACTIVE.*link_layer:.*gid_tbl_len:"},
    {"ibv_rc_pingpong", "ibv_rc_pingpong -d $DEV -i $PORT $GID -n 50 -c",
     "ibv_rc_pingpong -d $DEV -i $PORT $GID -n 50 -c $A", "409600 bytes in.*50 iters in",
     "409600 bytes in.*50 iters in", Unsupported{"needs rdma_cm", "Failed to modify QP to RTS"}},
    {"ibv_srq_pingpong", "ibv_srq_pingpong -d $DEV -i $PORT $GID -n 50 -c",
     "ibv_srq_pingpong -d $DEV -i $PORT $GID -n 50 -c $A", "409600 bytes in.*50 iters in",
     "409600 bytes in.*50 iters in", Unsupported{"needs rdma_cm", "Failed to modify QP"}},
    {"ib_send_lat", "ib_send_lat -R -F -d $DEV -i $PORT -n 50",
     "ib_send_lat -R -F -d $DEV -i $PORT -n 50 $A", "\n 2 +50 +[0-9.]+", "\n 2 +50 +[0-9.]+"},
    {"ib_write_bw", "ib_write_bw -R -F -d $DEV -i $PORT -n 50",
     "ib_write_bw -R -F -d $DEV -i $PORT -n 50 $A", kBandwidth, kBandwidth},
    {"ib_read_bw", "ib_read_bw -R -F -d $DEV -i $PORT -n 50",
     "ib_read_bw -R -F -d $DEV -i $PORT -n 50 $A", kBandwidth, kBandwidth},
};

bool Allows(const Transport& transport, const Program& program) {
  return !transport.iwarp || !program.not_on_iwarp;
}

// The server's words go to the file $LOG.
Words ArgumentsFor(const Program& program) {
  const std::string server = fmt::format("{} >$LOG 2>&1", program.server);
  if (*program.server == '\0') return {"--host", "b", "--", "bash", "-c", program.client};
  if (program.daemon) return {"--daemon", "--server", server, "--client", program.client};
  if (program.listens) return {"--server", server, "--client", program.client};
  return {"--", "bash", "-c",
          fmt::format("{} & PORTCAP_HOST=b {} && wait $!", server, program.client)};
}

ProcessResult RunCell(const Program& program, const Transport& transport, const std::string& log) {
  return Sim(ArgumentsFor(program), {{"A", transport.server},
                                     {"B", transport.client},
                                     {"DEV", transport.device},
                                     {"PORT", transport.port},
                                     {"GID", transport.gid},
                                     {"LOG", log}});
}

// perftest's client connects a second time without waiting for the server to listen again. On a
// busy machine it can be first, and is rightly refused.
bool LostPerftestRace(const ProcessResult& run) {
  constexpr const char* kSecondIsRefused =
      "(REJECTED; error: (8|-111)\\.|Connection refused).*"
      "Failed to connect RDMA CM events.*: 1 connection, ";
  return testing::Value(run.errors, ContainsRegex(kSecondIsRefused));
}

using Cell = std::tuple<Program, Transport>;

std::string NameOf(const Cell& cell) {
  return fmt::format("{}_{}", std::get<Program>(cell).name, std::get<Transport>(cell).name);
}

class ProgramTest : public testing::TestWithParam<Cell> {};

TEST_P(ProgramTest, PassesWhereTheTransportAllows) {
  const auto& [program, transport] = GetParam();
  if (!IsInstalled(program.name)) {
    GTEST_SKIP() << program.name
                 << " is not installed; it is in rdmacm-utils, ibverbs-utils or perftest";
  }
  const std::filesystem::path log = Scratch() / NameOf(GetParam());
  const ProcessResult run = RunCell(program, transport, log);
  const std::string server_said = ReadFile(log).value_or("");
  SCOPED_TRACE(testing::PrintToString(run) + "--- the server\n" + server_said);
  if (!Allows(transport, program)) {
    EXPECT_NE(run.status, 0);
    EXPECT_THAT(run.status, testing::Not(testing::AnyOf(128 + SIGSEGV, 128 + SIGABRT)));
    EXPECT_THAT(run.errors + server_said, testing::HasSubstr(program.not_on_iwarp->message));
    return;
  }
  if (LostPerftestRace(run)) {
    GTEST_SKIP() << "known deviation: perftest connected again before its server listened again";
  }
  EXPECT_THAT(run.output, ContainsRegex(program.client_says));
  if (transport.iwarp && run.output.find("test - no QPs") != std::string::npos) {
    EXPECT_THAT(run.errors, testing::HasSubstr("rdma_connect: Invalid argument"));
    GTEST_SKIP()
        << "known deviation: a newer cmtime goes on to connect with no QP, which iWARP cannot";
  }
  EXPECT_EQ(run.status, 0);
  if (*program.server_says != '\0') {
    EXPECT_THAT(server_said, ContainsRegex(program.server_says));
  }
  EXPECT_THAT(run.errors + server_said,
              testing::Not(ContainsRegex("invalid data|portcap:|cannot attach|findings:")));
}

INSTANTIATE_TEST_SUITE_P(Debian, ProgramTest,
                         testing::Combine(testing::ValuesIn(kPrograms),
                                          testing::ValuesIn(kTransports)),
                         [](const auto& info) { return NameOf(info.param); });

TEST(ProgramTableTest, IsInTheManual) {
  std::string table =
      "| On host a | On host b | InfiniBand | RoCE | iWARP |\n|---|---|---|---|---|\n";
  for (const Program& program : kPrograms) {
    const std::string_view client = Trim(Split(program.client, '|').front());
    table += *program.server != '\0' ? fmt::format("| `{}` | `{}` |", program.server, client)
                                     : fmt::format("| | `{}` |", client);
    for (const Transport& transport : kTransports) {
      table += fmt::format(" {} |",
                           Allows(transport, program) ? "passes" : program.not_on_iwarp->reason);
    }
    table += "\n";
  }
  EXPECT_TRUE(Must(ReadFile("docs/sim.md")).find(table + "\n") != std::string::npos) << table;
}

}  // namespace
}  // namespace portcap::sim
