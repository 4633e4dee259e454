// Each command with too few descriptors, a full disk, or nobody to write to.

#include <fmt/core.h>

#include <csignal>

#include "portcap/capabilities/linux/fake_sysroot.h"
#include "portcap/tests/cli/run_portcap.h"

namespace portcap {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

// In each command, $1 is a sysroot with an empty directory `out`.
class FailureTest : public testing::Test, protected FakeSysroot {
 protected:
  FailureTest() {
    AddPort("mlx4_0", 1, "InfiniBand");
    Write("../net/lo/ifindex", "1");
    Must(MakeDirectories(root() / "out"));
  }

  ProcessResult Try(const std::string& before, const std::string& command) const {
    return Shell(fmt::format(R"(S={}; {}; exec "$0" {})", kSnapshot, before, command), root());
  }

  // The files in `out`, which are then removed.
  std::map<std::string, std::string> TakeFiles() const {
    std::map<std::string, std::string> files;
    for (const std::string& name : Must(ListDirectory(root() / "out"))) {
      files[name] = Must(ReadFile(root() / "out" / name));
      std::filesystem::remove(root() / "out" / name);
    }
    return files;
  }
};

constexpr const char* kPrinters[] = {
    "ports -v --sysroot $1",  "route 192.0.2.2 --snapshot $S", "doctor --sysroot $1",
    "env nccl --snapshot $S", "snapshot --sysroot $1",         "compare $S $S",
    "topo --sysroot $1",      "metrics --sysroot $1",          "matrix list --device sim"};

TEST_F(FailureTest, TooFewDescriptorsGiveAnErrorOrTheRightAnswer) {
  Arguments commands(std::begin(kPrinters), std::end(kPrinters));
  commands.insert(
      commands.end(),
      {"ports", "route 127.0.0.1", "route localhost", "doctor", "watch no-such-port --until down",
       "snapshot --sysroot $1 -o $1/out/host.json", "sim --capture $1/out/run.pcap -- true"});
  for (const std::string& command : commands) {
    const ProcessResult right = Try(":", command);
    const auto right_files = TakeFiles();
    int answers = 0;
    for (int limit = 4; answers < 3; ++limit) {  // With three, no library can be loaded.
      SCOPED_TRACE(fmt::format("{} with {}", command, limit));
      ASSERT_LT(limit, 64);
      const ProcessResult run = Try(fmt::format("ulimit -n {}", limit), command);
      const auto files = TakeFiles();
      if (run.status != 0 && run.errors.find("ulimit -n") != std::string::npos) {
        EXPECT_TRUE(files.empty() || files == right_files);
        continue;
      }
      ++answers;
      EXPECT_EQ(run.status, right.status);
      EXPECT_EQ(run.output, right.output);
      EXPECT_EQ(run.errors, right.errors);
      EXPECT_EQ(files, right_files);
    }
  }
}

TEST_F(FailureTest, OutputThatCannotBeWrittenIsAnError) {
  // The FIFO's only reader is closed before the command starts.
  const std::string closed_pipe = "rm -f $1/pipe; mkfifo $1/pipe; exec 3<>$1/pipe >$1/pipe 3<&-";
  const std::pair<std::string, std::string> outputs[] = {
      {"exec >/dev/full", "No space left on device"},
      {"ulimit -f 0; exec >$1/file", "File too large"},
      {"exec >&-", "Bad file descriptor"},
      {"trap '' PIPE; " + closed_pipe, "Broken pipe"}};
  for (const char* command : kPrinters) {
    SCOPED_TRACE(command);
    for (const auto& [redirection, reason] : outputs) {
      const ProcessResult run = Try(redirection, command);
      EXPECT_EQ(run.status, 1);
      EXPECT_THAT(run.errors, HasSubstr("cannot write the output: " + reason));
    }
    EXPECT_EQ(Try(closed_pipe, command).status, 128 + SIGPIPE) << "as any filter ends";
  }
}

TEST_F(FailureTest, AFileIsWrittenWholeOrNotAtAll) {
  for (const char* command :
       {"snapshot --sysroot $1 -o $1/out/file", "sim --capture $1/out/file -- true"}) {
    const ProcessResult run = Try("ulimit -f 0", command);
    EXPECT_EQ(run.status, 1) << command;
    EXPECT_THAT(run.errors, HasSubstr("File too large")) << command;
    EXPECT_THAT(TakeFiles(), IsEmpty()) << command;
  }
}

}  // namespace
}  // namespace portcap
