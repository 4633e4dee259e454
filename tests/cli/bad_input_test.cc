// Files that are too large or are damaged, given to the real program with little memory.

#include <fmt/core.h>

#include "portcap/base/file.h"
#include "portcap/base/test_setting.h"
#include "portcap/tests/cli/run_portcap.h"
#include "portcap/tests/fuzz/mutator.h"

namespace portcap {
namespace {

using testing::AnyOf;
using testing::HasSubstr;
using testing::StartsWith;

// `writer` is a shell command, in which `repeat N TEXT` repeats a line. It runs in an empty folder.
ProcessResult Feed(std::string_view writer, std::string_view arguments, int megabytes) {
  const TemporaryDirectory folder = Must(TemporaryDirectory::Create());
  return Shell(fmt::format(R"(portcap=$PWD/$0 sample=$PWD/{} && cd "$1" || exit
                              repeat() {{ yes "$2" | head -n "$1"; }}
                              {{ {}; }} >input && ulimit -v {} && exec "$portcap" {})",
                           kSnapshot, writer, megabytes << 10, arguments),
               folder.path());
}

// A snapshot that has `count` entries where `key` opens a list.
std::string Listing(std::string_view key, int count) {
  return fmt::format(
      R"(echo '{{"kind": "portcap snapshot", "schema": 1, {} ['; repeat {} '{{}},')"
      R"(; echo '{{}}]{}}}')",
      key, count - 1,
      (key.find("[{") != key.npos ? "}]" : "") + std::string(key.starts_with("\"ip\"") ? "}" : ""));
}

TEST(LimitsTest, EachIsRefusedByName) {
  constexpr std::string_view kRead = "ports --snapshot input";
  constexpr std::string_view kFabric = "ports --fabric input";
  constexpr std::string_view kHosts = "compare input --hosts-file input";
  constexpr std::string_view kBaseline = "matrix --device sim --baseline input";
  const struct {
    std::string writer;
    std::string_view arguments;
    std::string_view words;
    int megabytes = 200;
  } cases[] = {
      {"truncate -s 513M input", kRead, "is larger than 536870912 bytes"},
      {"truncate -s 513M input", "decode - <input", "is larger than 536870912 bytes"},
      {"truncate -s 513M input", kBaseline, "is larger than 536870912 bytes"},
      {"repeat 1000000 '['", kRead, "is cut short"},
      {"echo [; repeat 33600 \"[$(repeat 999 0, | tr -d '\\n')0],\"", kBaseline,
       "more than 33554432 values"},
      {Listing(R"("ports":)", 4097), kRead,
       ".ports has 4097 entries, and portcap reads up to 4096"},
      {Listing(R"("ports": [{"gids":)", 16385), kRead, ".ports[0].gids has 16385 entries"},
      {Listing(R"("ports": [{"pkeys":)", 65537), kRead, ".ports[0].pkeys has 65537 entries"},
      {Listing(R"("links":)", 65537), kRead, ".links has 65537 entries"},
      {Listing(R"("ip": {"addresses":)", 65537), kRead, ".ip.addresses has 65537 entries"},
      {Listing(R"("ip": {"rules":)", 16385), kRead, ".ip.rules has 16385 entries"},
      {Listing(R"("ip": {"routes":)", 2000001), kRead, ".ip.routes has 2000001 entries", 400},
      {Listing(R"("ip": {"routes": [{"hops":)", 1025), kRead, ".hops has 1025 entries"},
      {"seq -f 'n%.0f: hello' 100001", "compare input", "more than 100000 labels"},
      {R"(repeat 100001 '{"kind": "portcap snapshot"}')", "compare input",
       "more than 100000 snapshots"},
      {"echo 'n[1-1000][1-1001]'", kHosts, "more than a million names"},
      {"repeat 256 n | tr -d '\\n'; echo '[1-999]'", kHosts, "a name of more than 255 bytes"},
      {"truncate -s 17M input", kHosts, "larger than 16 MiB"},
      {"truncate -s 17M input", kFabric, "is larger than 16777216 bytes"},
      {"echo a = [; repeat 2000000 0,", kFabric, "more than 2000000 values"},
      {"repeat 400001 '[a]'", kFabric, "more than 400000 headers and dotted keys"},
      {"truncate -s 513M big; echo 'format = 1\nhost = [{name = \"a\", snapshot = \"big\"}]'",
       kFabric, "big is larger than 536870912 bytes"},
  };
  for (const auto& [writer, arguments, words, megabytes] : cases) {
    const ProcessResult run = Feed(writer, arguments, megabytes);
    EXPECT_EQ(run.status, 2) << words;
    EXPECT_THAT(run.errors, HasSubstr(words));
    EXPECT_THAT(run.errors, HasSubstr("\nremedy: "));
  }
}

TEST(LimitsTest, LinesTakeNoMemoryOfTheirOwn) {
  const std::string blank_lines = "repeat 10000000 ''";
  EXPECT_EQ(Feed("echo a;" + blank_lines + "; echo REJECTED 8", "decode input", 100).status, 0);
  EXPECT_EQ(Feed(blank_lines + "; cat \"$sample\"", "ports --snapshot input", 100).status, 0);
}

TEST(LimitsTest, DecodeSaysWhereItStops) {
  const ProcessResult run =
      Feed("seq -f 'cq completion failed status %.0f' 1001", "decode input", 100);
  EXPECT_EQ(run.status, 0);
  EXPECT_THAT(run.output, HasSubstr("completion, status 1000\n"));
  EXPECT_THAT(run.errors, HasSubstr("Stopped after 1000 different failures"));
}

TEST(LimitsTest, RunningOutOfMemoryIsAnError) {
  const ProcessResult run = Feed("echo [; repeat 4000000 '[0],'", "ports --snapshot input", 150);
  EXPECT_EQ(run.status, 1);
  EXPECT_THAT(run.errors, StartsWith("portcap: "));
}

// The fuzz target goes no further than Resolve.
TEST(AlteredSnapshotTest, EachCommandAnswersOrRefuses) {
  const TemporaryDirectory folder = Must(TemporaryDirectory::Create());
  const std::string file = folder.path() / "altered.json";
  const fuzz::Mutator mutator(fuzz::Form::kText, {Must(ReadFile(kSnapshot))});
  const auto first = Setting<std::uint32_t>("PORTCAP_SEED", 1);
  const auto runs = Setting<std::uint32_t>("PORTCAP_RUNS", 60);
  for (std::uint32_t seed = first; seed - first < runs; ++seed) {
    Must(ReplaceFile(file, mutator.Generate(seed)));
    for (const Arguments& arguments : {Arguments{"ports", "-v", "--snapshot", file},
                                       {"doctor", "198.51.100.9", "--snapshot", file},
                                       {"env", "nccl", "--snapshot", file},
                                       {"compare", kSnapshot, file}}) {
      const ProcessResult run = Portcap(arguments);
      SCOPED_TRACE(fmt::format("PORTCAP_SEED={} {}: {}", seed, arguments.front(), run.errors));
      ASSERT_THAT(run.status, AnyOf(0, 1, 2));
      ASSERT_THAT(run.errors, testing::Not(HasSubstr("cannot go on")));
      if (run.status != 2) continue;
      ASSERT_THAT(run.errors, HasSubstr("\nremedy: "));
      break;
    }
  }
}

}  // namespace
}  // namespace portcap
