// Files, descriptors, deadlines and the watchdog.

#include <fcntl.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <latch>
#include <limits>
#include <thread>

#include "portcap/base/blocking_io.h"
#include "portcap/base/fd.h"
#include "portcap/base/file.h"
#include "portcap/base/testing.h"
#include "portcap/base/watchdog.h"

namespace portcap {
namespace {

namespace fs = std::filesystem;
using namespace std::literals;
using testing::ElementsAre;
using testing::ExitedWithCode;
using testing::IsEmpty;

class FileTest : public testing::Test {
 protected:
  fs::path At(std::string_view name) const { return directory_.path() / name; }
  std::vector<std::string> Names() const { return Must(ListDirectory(directory_.path())); }

 private:
  const TemporaryDirectory directory_ = Must(TemporaryDirectory::Create());
};

// Exits with the errno.
void ReplaceWithoutPrivilege(const fs::path& path) {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> none{};
  syscall(SYS_capset, &header, none.data());
  const Result<void> replaced = ReplaceFile(path, "new");
  _exit(replaced ? 0 : replaced.error().os_error);
}

TEST_F(FileTest, ReadsUpToTheLimitAndNoFurther) {
  const std::string contents = std::string(40'000, 'x') + '\0' + "end";
  Must(ReplaceFile(At("a"), contents));
  EXPECT_EQ(Must(ReadFile(At("a"), contents.size())), contents);
  EXPECT_THAT(ReadFile(At("a"), contents.size() - 1), FailsWith(ErrorCode::kInvalidFile, "larger"));
  EXPECT_THAT(ReadFile("/dev/zero", 10), FailsWith(ErrorCode::kInvalidFile, "larger than 10"));
}

TEST_F(FileTest, ErrorsNameThePathAndKeepTheErrno) {
  EXPECT_THAT(ReadFile(At("absent")), FailsWith(ErrorCode::kSystem, At("absent").native()));
  EXPECT_EQ(ReadFile(At("absent")).error().os_error, ENOENT);
  EXPECT_EQ(ReadFile(At("")).error().os_error, EISDIR);
  EXPECT_EQ(ListDirectory("/dev/null").error().os_error, ENOTDIR);
  EXPECT_EQ(MakeDirectories("/dev/null/a").error().os_error, ENOTDIR);
  EXPECT_EQ(ReplaceFile(At("absent/a"), "x").error().os_error, ENOENT);
  EXPECT_EQ(ReplaceFile(At(""), "x").error().os_error, EISDIR);
  EXPECT_EQ(ReplaceFile("/dev/full", "x").error().os_error, ENOSPC);
  EXPECT_THAT(Names(), IsEmpty());
}

TEST_F(FileTest, ReplacingKeepsTheModeAndTheLink) {
  fs::create_symlink("target", At("link"));
  Must(ReplaceFile(At("link"), "first, and longer"));
  fs::permissions(At("target"), fs::perms(0640));
  Must(ReplaceFile(At("link"), "second"));
  EXPECT_TRUE(fs::is_symlink(At("link")));
  EXPECT_EQ(Must(ReadFile(At("target"))), "second");
  EXPECT_EQ(fs::status(At("target")).permissions(), fs::perms(0640));
  EXPECT_THAT(Names(), ElementsAre("link", "target"));
}

TEST_F(FileTest, ReplacingOpensTheFileToNoOtherGroup) {
  Must(ReplaceFile(At("a"), "old"));
  if (chown(At("a").c_str(), 12, 34) != 0) GTEST_SKIP() << "only root can give a file away";
  fs::permissions(At("a"), fs::perms(0662));
  const auto access = [&] {
    struct stat status{};
    stat(At("a").c_str(), &status);
    return std::array{status.st_uid, status.st_gid, status.st_mode & ACCESSPERMS};
  };
  Must(ReplaceFile(At("a"), "new"));
  EXPECT_THAT(access(), ElementsAre(12, 34, 0662));
  EXPECT_EXIT(ReplaceWithoutPrivilege(At("a")), ExitedWithCode(0), "");
  EXPECT_THAT(access(), ElementsAre(geteuid(), getegid(), 0622));
}

TEST_F(FileTest, AWriteThatFailsHalfwayLeavesTheOldFileAlone) {
  Must(ReplaceFile(At("a"), "old"));
  const auto outgrow_the_limit = [&] {
    const rlimit limit{.rlim_cur = 100, .rlim_max = 100};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &limit);
    _exit(ReplaceFile(At("a"), std::string(200, 'x')).error().os_error);
  };
  EXPECT_EXIT(outgrow_the_limit(), ExitedWithCode(EFBIG), "");
  EXPECT_EQ(Must(ReadFile(At("a"))), "old");
  EXPECT_THAT(Names(), ElementsAre("a"));
}

TEST_F(FileTest, AReadOnlyFileIsNotReplaced) {
  Must(ReplaceFile(At("a"), "old"));
  fs::permissions(At("a"), fs::perms::owner_read);
  EXPECT_EXIT(ReplaceWithoutPrivilege(At("a")), ExitedWithCode(EACCES), "");
  EXPECT_EQ(Must(ReadFile(At("a"))), "old");
}

TEST_F(FileTest, APipeIsWrittenThrough) {
  ASSERT_EQ(mkfifo(At("pipe").c_str(), 0600), 0);
  const Fd reader(open(At("pipe").c_str(), O_RDONLY | O_NONBLOCK));
  Must(ReplaceFile(At("pipe"), "through"));
  EXPECT_EQ(Must(ReadAll(reader.get(), "the pipe")), "through");
  EXPECT_TRUE(fs::is_fifo(At("pipe")));
}

TEST_F(FileTest, ListsInNaturalOrder) {
  for (const char* name : {"10", "2", ".hidden", "1"}) Must(MakeDirectories(At(name)));
  EXPECT_THAT(Names(), ElementsAre(".hidden", "1", "2", "10"));
}

TEST_F(FileTest, ATemporaryDirectoryGoesWithItsLastOwner) {
  std::optional<TemporaryDirectory> first = Must(TemporaryDirectory::CreateIn(At("")));
  Must(MakeDirectories(first->path() / "a/b"));
  std::optional<TemporaryDirectory> second = std::exchange(first, std::nullopt);
  EXPECT_TRUE(fs::exists(second->path() / "a/b"));
  second.reset();
  EXPECT_THAT(Names(), IsEmpty());
}

Pipe MakeNonBlockingPipe() {
  std::array<int, 2> ends{-1, -1};
  EXPECT_EQ(pipe2(ends.data(), O_NONBLOCK), 0);
  return {Fd(ends[0]), Fd(ends[1])};
}

TEST(FdTest, WaitsForDataOrAHangUp) {
  Pipe a = MakeNonBlockingPipe();
  const Pipe b = MakeNonBlockingPipe();
  const auto ready = [&] {
    return Must(WaitReadable({-1, a.reader.get(), b.reader.get()}, Deadline(0s)));
  };
  EXPECT_EQ(ready(), std::nullopt);
  Must(WriteAll(b.writer.get(), "x", "the pipe"));
  EXPECT_EQ(ready(), b.reader.get());
  Fd moved = std::move(a.writer);
  EXPECT_EQ(ready(), b.reader.get()) << "a move must not close";
  moved = Fd();
  EXPECT_EQ(ready(), a.reader.get());
}

TEST(FdTest, CarriesMoreThanANonBlockingPipeHolds) {
  Pipe pipe = MakeNonBlockingPipe();
  const std::string sent(std::size_t{4} << 20, 'x');
  const std::jthread writer(
      [&, fd = std::move(pipe.writer)] { EXPECT_TRUE(WriteAll(fd.get(), sent, "the pipe")); });
  const Fd reader = std::move(pipe.reader);
  EXPECT_EQ(Must(ReadAll(reader.get(), "the pipe")).size(), sent.size());
}

struct ManualClock final : Clock {
  TimePoint Now() const override { return now; }
  TimePoint now = TimePoint(1h);
};

TEST(DeadlineTest, RoundsUpAndNeverOverflows) {
  ManualClock clock;
  const Deadline deadline(10ms, clock);
  const Deadline never(kForever, clock);
  clock.now += 9001us;
  EXPECT_FALSE(deadline.Passed());
  EXPECT_EQ(deadline.RemainingMilliseconds(), 1);
  clock.now += 999us;
  EXPECT_TRUE(deadline.Passed());
  clock.now += 1h;
  EXPECT_EQ(deadline.RemainingMilliseconds(), 0);
  EXPECT_FALSE(never.Passed());
  EXPECT_EQ(never.RemainingMilliseconds(), std::numeric_limits<int>::max());
}

TEST(WatchdogTest, ReturnsAsSoonAsAllHaveFinished) {
  EXPECT_THAT(RunWithWatchdog({}, kForever), IsEmpty());
  std::array<int, 2> runs{};
  EXPECT_THAT(RunWithWatchdog({[&] { ++runs[0]; }, [&] { ++runs[1]; }}, kForever),
              ElementsAre(true, true));
  EXPECT_THAT(runs, ElementsAre(1, 1));
}

TEST(WatchdogTest, ABlockedJobDoesNotHoldUpTheNext) {
  std::latch second_ran(1);
  EXPECT_THAT(
      RunWithWatchdog({[&] { second_ran.wait(); }, [&] { second_ran.count_down(); }}, kForever),
      ElementsAre(true, true));
}

TEST(WatchdogTest, GivesUpOnHungJobsButNotEarly) {
  const auto release = std::make_shared<std::latch>(1);
  const auto hang = [release] { release->wait(); };
  const Deadline earliest(500ms);
  EXPECT_THAT(RunWithWatchdog({hang, [] {}, hang}, earliest.timeout()),
              ElementsAre(false, true, false));
  EXPECT_TRUE(earliest.Passed());
  release->count_down();
}

TEST(WatchdogTest, OnlyAHungCallHasNoAnswer) {
  const auto release = std::make_shared<std::latch>(1);
  const auto square = [release](int number) {
    if (number == 2) release->wait();
    return number * number;
  };
  EXPECT_THAT(AskEachWithin(500ms, std::array{1, 2, 3}, square), ElementsAre(1, std::nullopt, 9));
  release->count_down();
}

}  // namespace
}  // namespace portcap
