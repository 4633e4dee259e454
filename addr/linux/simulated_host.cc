#include "portcap/addr/linux/simulated_host.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include "portcap/addr/simulated.h"
#include "portcap/addr/snapshot.h"
#include "portcap/base/file.h"

namespace portcap {
namespace {

Error ExplainNoFabric(Error error) {
  error.code = ErrorCode::kUnavailable;
  if (error.os_error == ENOENT) {
    error.cause = "PORTCAP_SIM is set, but the library of `portcap sim` is not loaded";
    error.remedy =
        "keep LD_PRELOAD as `portcap sim` sets it, and use no static program; or unset PORTCAP_SIM";
  } else if (error.os_error == ENODEV) {
    error.cause = "cannot attach to the fabric of `portcap sim`";
    error.remedy = "check PORTCAP_HOST, and that `portcap sim` still runs";
  }
  return error;
}

Result<std::shared_ptr<const Host>> ReadSimulatedHost() {
  const Result<std::string> snapshot = ReadFile(kSimulatedHostPath);
  if (!snapshot) return ExplainNoFabric(snapshot.error());
  return std::make_shared<Host>(PORTCAP_TRY(ReadSnapshot(*snapshot, kSimulatedHostPath)));
}

class SimulatedSubscription final : public HostSubscription {
 public:
  explicit SimulatedSubscription(Fd changes) : changes_(std::move(changes)) {}

  int fd() const override { return changes_.get(); }
  void CatchUp() const override {
    const Fd done(open(kSimulatedCatchUpPath, O_RDONLY | O_CLOEXEC));
  }

  Notices Drain() override {
    Notices notices;
    std::array<char, NAME_MAX> text{};
    for (ssize_t size = 0; (size = read(fd(), text.data(), text.size())) > 0;) {
      notices.ports = true;
      if (text[0] == kChangeMark) continue;
      notices.reports.push_back({{text.begin() + 1, text.begin() + size}, text[0] == kPortUpMark});
    }
    return notices;
  }

  Result<Reading> Read(const Host* /*before*/, const Notices& /*notices*/) override {
    return Reading{PORTCAP_TRY(ReadSimulatedHost())};
  }

 private:
  const Fd changes_;
};

class Simulated final : public HostReader {
 public:
  Result<std::shared_ptr<const Host>> Read() const override { return ReadSimulatedHost(); }

  Result<std::unique_ptr<HostSubscription>> Subscribe() const override {
    Fd changes(open(kSimulatedChangesPath, O_RDONLY | O_CLOEXEC));
    if (!changes) return ExplainNoFabric(SystemError("watch the simulated host", errno));
    return std::make_unique<SimulatedSubscription>(std::move(changes));
  }
};

}  // namespace

std::shared_ptr<const HostReader> SimulatedHostReader() { return std::make_shared<Simulated>(); }

}  // namespace portcap
