// Sessions beside UCX, libfabric and perftest: under `portcap sim`, and on rxe in a guest.

#include <fmt/core.h>

#include <filesystem>

#include "portcap/base/environment.h"
#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/tests/bench/connections/rig.h"
#include "portcap/tests/bench/contest.h"

namespace portcap::bench {
namespace {

// Two lines of shell, and where the client's output has the cost.
struct Pair {
  std::string server;
  std::string client;
  std::string first_word = "cost";
  std::size_t place = 1;
  bool gives_millions_a_second = false;
};

using Runner = std::function<Result<std::string>(const Pair&)>;

Turn TurnOf(const Runner& run, const Pair& pair) {
  return [=]() -> Result<double> {
    const double figure =
        PORTCAP_TRY(NumberIn(PORTCAP_TRY(run(pair)), pair.first_word, pair.place));
    return pair.gives_millions_a_second ? 1 / figure : figure;
  };
}

Runner UnderSim(const std::vector<std::string>& options = {}) {
  return [=](const Pair& pair) {
    std::vector<std::string> argv{GetEnv("PORTCAP"), "sim",      "--server",
                                  pair.server,       "--client", pair.client};
    argv.insert(argv.end(), options.begin(), options.end());
    return Run({argv});
  };
}

Result<std::string> InGuest(const Pair& pair) {
  return Run(
      {{"/bin/bash", "-ec",
        fmt::format(
            "{} & until ss -Htl | grep -q . || rdma resource show cm_id | grep -q LISTEN; do "
            "sleep 0.2; done; {}; wait $!",
            pair.server, pair.client)}});
}

Pair Ours(std::string_view server, std::string_view client, int count,
          std::string_view local = Peer()) {
  const auto line = [&](std::string_view role, std::string_view address) {
    return fmt::format("PORTCAP_COUNT={} PORTCAP_PEER={} {} {}", count, address,
                       std::filesystem::read_symlink("/proc/self/exe").native(), role);
  };
  return {line(server, local), line(client, Peer())};
}

Pair Theirs(const std::string& command, std::string first_word, std::size_t place,
            bool is_rate = false) {
  return {command + " >/dev/null", command + " " + kAddress, std::move(first_word), place, is_rate};
}

Pair Ucx(std::string_view port, std::string_view test, int count, std::string_view options = "") {
  return Theirs(fmt::format("UCX_TLS=rc UCX_NET_DEVICES={} ucx_perftest -t {} -s 64 -n {} -w {} {}",
                            port, test, count, count / 10, options),
                "Final:", 4);
}

Pair Perftest(std::string_view command, int count) {
  return Theirs(fmt::format("{} -F -s 1048576 -n {}", command, count), "1048576", 4, true);
}

struct Row {
  std::string work;
  std::string unit;
  Pair ours;
  std::string peer;
  Pair theirs;
  std::optional<double> target = 1;
};

Result<void> PlayAll(const Runner& run, std::string_view where, int turns,
                     const std::vector<Row>& rows) {
  for (const Row& row : rows) {
    PORTCAP_TRY(Play({fmt::format("{}, {}", row.work, where), row.unit, TurnOf(run, row.ours),
                      row.peer, TurnOf(run, row.theirs), row.target, turns}));
  }
  return {};
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it misses an aggregate's destructor.

Result<void> PlayUnderSim() {
  constexpr int kCount = 200'000;
  const Pair ping_pong = Ours("echo", "ping-pong", kCount);
  const auto libfabric = [](std::string_view endpoint, std::string_view provider) {
    return Theirs(fmt::format("fi_pingpong -e {} -p '{}' -d mixed0 -S 64 -I {}", endpoint, provider,
                              kCount / 2),
                  "64", 6);
  };
  return PlayAll(UnderSim(), "`sim`", 9,
                 {{"64-byte message", "µs one way", ping_pong, "UCX `tag_lat`",
                   Ucx("mixed0:1", "tag_lat", kCount / 2)},
                  {"64-byte message", "µs one way", ping_pong, "`fi_pingpong -e rdm`",
                   libfabric("rdm", "verbs;ofi_rxm")},
                  {"64-byte message", "µs one way", ping_pong, "`fi_pingpong -e msg`",
                   libfabric("msg", "verbs")},
                  {"64-byte messages in a stream", "µs each", Ours("sink", "stream", 5 * kCount),
                   "UCX `tag_bw`", Ucx("mixed0:1", "tag_bw", 5 * kCount)},
                  {"1 MiB write", "µs each", Ours("sink", "write", 3000), "`ib_write_bw`",
                   Perftest("ib_write_bw -d mixed0", 3000), 0.97}});
}

// fi_pingpong and ib_write_bw can only spin, which on the guest's one CPU keeps their peer waiting.
Result<void> PlayOnRxe() {
  constexpr int kCount = 1000;
  PORTCAP_TRY(UseDevice("rxe"));
  // UCX would take the link-local GID, by which rxe cannot reach itself, and would drop the
  // datagrams that rxe loops back.
  const std::string gid = PORTCAP_TRY(Run(
      {{"/bin/sh", "-ec", "cd /sys/class/infiniband/rxe0/ports/1/gids; grep -sl :ffff: * || :"}}));
  setenv("UCX_IB_GID_INDEX", std::string(Trim(gid)).c_str(), 1);
  setenv("UCX_UD_ETH_DGID_CHECK", "n", 1);
  const Pair write = Ours("sink", "write", 40);
  return PlayAll(
      InGuest, "rxe", 1,
      {{"64-byte message", "1000 instructions", Ours("echo", "ping-pong", kCount),
        "UCX `tag_lat -E sleep`", Ucx("rxe0:1", "tag_lat", kCount / 2, "-E sleep")},
       {"64-byte messages in a stream", "1000 instructions", Ours("sink", "stream", 5 * kCount),
        "UCX `tag_bw -E sleep`", Ucx("rxe0:1", "tag_bw", 5 * kCount, "-E sleep")},
       {"1 MiB write", "1000 instructions", write, "`ib_send_bw -e`",
        Perftest("ib_send_bw -e -R -t 8", 40), 0.97},
       {"1 MiB write", "1000 instructions", write, "`ib_write_bw`",
        Perftest("ib_write_bw -R -t 8", 40), 0.97}});
}

Result<void> PlayRails() {
  constexpr double kGbps = 2 + 1 + 0.25;
  const TemporaryDirectory directory = PORTCAP_TRY(TemporaryDirectory::CreateIn("/tmp"));
  std::string fabric = PORTCAP_TRY(ReadFile("fabric/file/builtin.toml"));
  const std::size_t wires = fabric.find("wire = [");
  fabric.replace(wires, fabric.find('\n', wires) - wires,
                 "wire = [{ name = 'ib', gbps = 2 }, { name = 'roce', gbps = 1 }, { name = "
                 "'iwarp', gbps = 0.25 }]");
  PORTCAP_TRY(ReplaceFile(directory.path() / "fabric.toml", fabric));
  const Runner run = UnderSim({"--fabric", directory.path() / "fabric.toml"});
  PORTCAP_TRY(Play({.work = "1 MiB write over rails of 2, 1 and 0.25 Gb/s",
                    .unit = "µs each",
                    .ours = TurnOf(run, Ours("sink", "write", 600, ":7471")),
                    .peer = "their sum",
                    .theirs = [] { return 8e-3 * (1 << 20) / kGbps; },
                    .target = 0.9,
                    .turns = 3}));
  for (const auto& [what, fault, most] :
       {std::tuple("this side's fastest port falls", "port-down mixed0/1", 50.0),
        std::tuple("the peer's fastest port falls", "port-down mixed0/1 --host a", 50.0),
        std::tuple("the fastest wire falls silent", "loss ib 1", 2000.0),
        std::tuple("the iWARP wire falls silent", "loss iwarp 1", 2000.0)}) {
    Pair pair = Ours("sink", "write-through-fault", 120, ":7471");
    pair.client =
        fmt::format("PORTCAP_FAULT='{} sim ctl {}' {}", GetEnv("PORTCAP"), fault, pair.client);
    PORTCAP_TRY(Play({.work = fmt::format("The longest pause in those writes when {}", what),
                      .unit = "ms",
                      .ours = TurnOf(run, pair),
                      .target = most,
                      .turns = 3}));
  }
  return {};
}

Result<void> PlayIdlePeers() {
  const std::string output =
      PORTCAP_TRY(UnderSim({"--timeout", "3m"})(Ours("serve-idle", "hold-idle", 1000)));
  std::size_t place = 0;
  for (const char* unit : {"KiB each", "descriptors in all", "µs of CPU in 5 s between keepalives",
                           "µs of CPU for each keepalive"}) {
    PORTCAP_TRY(Play({.work = "A server's 1,000 idle peers, with a rail each",
                      .unit = unit,
                      .ours = [&] { return NumberIn(output, "cost", ++place); },
                      .turns = 1}));
  }
  return {};
}

const bool kContestsRegistered =
    Register("sessions-sim", PlayUnderSim) && Register("sessions-rxe", PlayOnRxe) &&
    Register("rails", PlayRails) && Register("idle-peers", PlayIdlePeers);

}  // namespace
}  // namespace portcap::bench
