#include "portcap/fabric/hub/hub.h"

#include <fmt/core.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "portcap/base/io.h"
#include "portcap/base/thread/quiet_thread.h"
#include "portcap/fabric/hub/guest.h"

namespace portcap::fabric {
namespace {

using hub::Guest;
using hub::Poller;

constexpr uid_t kRoot = 0;

Error NoDescriptor() {
  return {ErrorCode::kUnavailable, "the fabric has no descriptor left for another process",
          "raise `ulimit -n` before starting it, or run fewer processes at once", EMFILE};
}

// A listening socket, and its name.
class Door {
 public:
  static Result<std::unique_ptr<Door>> Open(const std::filesystem::path& path) {
    const sockaddr_un address = PORTCAP_TRY(hub::SocketAddressOf(path));
    Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    // The name takes the socket's mode, so it is never open to others.
    if (!listener || fchmod(listener.get(), S_IRUSR | S_IWUSR) != 0 ||
        bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
      return Failure(path, errno);
    }
    auto door = std::make_unique<Door>(std::move(listener), path);
    if (listen(door->fd(), SOMAXCONN) != 0) return Failure(path, errno);
    return door;
  }

  Door(Fd listener, const std::filesystem::path& path) : listener_(std::move(listener)) {
    std::error_code ignored;
    path_ = std::filesystem::absolute(path, ignored);
  }
  Door(const Door&) = delete;
  Door& operator=(const Door&) = delete;
  ~Door() { unlink(path_.c_str()); }

  int fd() const { return listener_.get(); }
  Fd Accept() const { return Fd(accept4(fd(), nullptr, nullptr, SOCK_CLOEXEC)); }

 private:
  static Error Failure(const std::filesystem::path& path, int os_error) {
    Error error = SystemError(fmt::format("listen at {}", path.native()), os_error);
    error.remedy = "name a socket that does not exist yet, in a directory that you can write to";
    return error;
  }

  Fd listener_;
  std::filesystem::path path_;
};

}  // namespace

class Hub::Loop {
 public:
  Loop(std::shared_ptr<Runtime> runtime, Poller poller, JobOf job_of)
      : runtime_(std::move(runtime)), poller_(std::move(poller)), job_of_(std::move(job_of)) {}

  ~Loop() {
    if (!thread_.joinable()) return;
    eventfd_write(stop_.get(), 1);
    thread_.join();
    // Otherwise those that go later would hear of their peers' going first.
    for (const auto& [fd, guest] : guests_) guest->pipe().Break();
  }

  Result<void> Start() {
    stop_ = Fd(eventfd(0, EFD_CLOEXEC));
    if (!stop_) return SystemError("make an eventfd", errno);
    PORTCAP_TRY(poller_.Add(stop_.get(), EPOLLIN));
    thread_ = PORTCAP_TRY(StartQuietThread([this] { Run(); }));
    return {};
  }

  // It is edge-triggered, so that a caller for whom we have no descriptor does not make us spin.
  Result<void> Add(std::unique_ptr<Door> door) {
    const std::scoped_lock lock(mutex_);
    KeepSpare();
    PORTCAP_TRY(poller_.Add(door->fd(), EPOLLIN | EPOLLET));
    doors_.push_back(std::move(door));
    return {};
  }

  Result<void> Admit(Fd socket) {
    const std::scoped_lock lock(mutex_);
    return AdmitLocked(std::move(socket));
  }

  std::size_t attached() const { return attached_; }
  Runtime::Turn TakeTurn() const { return runtime_->TakeTurn(); }

  bool Serves(pid_t process) {
    const std::scoped_lock lock(mutex_);
    return std::ranges::any_of(
        guests_, [&](const auto& entry) { return entry.second->process() == process; });
  }

 private:
  void Run() {
    constexpr std::size_t kEventsAtOnce = 64;
    std::array<epoll_event, kEventsAtOnce> room{};
    while (true) {
      for (const epoll_event& event : poller_.Wait(room)) {
        const int fd = event.data.fd;
        if (fd == stop_.get()) return;
        Guest* guest = Find(fd);
        if (guest != nullptr && guest->Serve(event.events)) continue;
        // A guest that leaves frees a descriptor, for which a caller may be waiting.
        const std::scoped_lock lock(mutex_);
        guests_.erase(fd);
        AdmitCallers();
      }
    }
  }

  // Null for a door. Only this thread removes guests.
  Guest* Find(int fd) {
    const std::scoped_lock lock(mutex_);
    const auto found = guests_.find(fd);
    return found == guests_.end() ? nullptr : found->second.get();
  }

  // One that is refused sees its socket close. With no descriptor left, the spare lets us tell one
  // caller at a time why.
  void AdmitCallers() {
    for (const auto& door : doors_) {
      KeepSpare();
      while (Fd socket = door->Accept()) (void)AdmitLocked(std::move(socket));
      if ((errno != EMFILE && errno != ENFILE) || !spare_) continue;
      spare_ = {};
      if (Fd socket = door->Accept()) (void)AdmitLocked(std::move(socket), NoDescriptor());
      KeepSpare();
    }
  }

  void KeepSpare() {
    if (!spare_) spare_ = Fd(eventfd(0, EFD_CLOEXEC));
  }

  Result<void> AdmitLocked(Fd socket, const std::optional<Error>& refusal = {}) {
    const int fd = socket.get();
    ucred peer{};
    socklen_t size = sizeof peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
      return SystemError("learn who has connected", errno);
    }
    if (peer.uid != geteuid() && peer.uid != kRoot) {
      return SystemError("admit another user's process", EACCES);
    }
    auto guest = std::make_unique<Guest>(
        std::move(socket), poller_, *runtime_, pool_, connections_,
        Guest::Identity{peer.uid == kRoot, peer.pid, job_of_(peer.pid)}, [this] { ++attached_; });
    if (refusal) guest->TurnAway(*refusal);
    PORTCAP_TRY(guest->pipe().Watch());
    guests_.emplace(fd, std::move(guest));
    return {};
  }

  const std::shared_ptr<Runtime> runtime_;
  const Poller poller_;
  const JobOf job_of_;
  hub::ConnectionTracker connections_;
  const std::shared_ptr<hub::Pool> pool_ = hub::Pool::Create();
  Fd stop_;
  std::thread thread_;
  std::atomic<std::size_t> attached_ = 0;

  std::mutex mutex_;                              // Taken before a turn, never in one.
  Fd spare_;                                      // Guarded by mutex_.
  std::vector<std::unique_ptr<Door>> doors_;      // Likewise.
  std::map<int, std::unique_ptr<Guest>> guests_;  // Likewise. By descriptor.
};

Result<std::unique_ptr<Hub>> Hub::Start(Fabric fabric, JobOf job_of) {
  if (!fabric.runtime_->real_time()) {
    return Error{ErrorCode::kInvalidArgument, "a hub cannot serve a stepped fabric",
                 "start the fabric with Pace::kRealTime"};
  }
  auto loop = std::make_unique<Loop>(std::move(fabric.runtime_), PORTCAP_TRY(Poller::Create()),
                                     std::move(job_of));
  PORTCAP_TRY(loop->Start());
  return std::unique_ptr<Hub>(new Hub(std::move(loop)));
}

Hub::Hub(std::unique_ptr<Loop> loop) : loop_(std::move(loop)) {}
Hub::~Hub() = default;

Result<void> Hub::ListenAt(const std::filesystem::path& socket) {
  return loop_->Add(PORTCAP_TRY(Door::Open(socket)));
}

Result<Fd> Hub::Connect() {
  auto [ours, theirs] = PORTCAP_TRY(MakeSocketPair());
  PORTCAP_TRY(loop_->Admit(std::move(ours)));
  return std::move(theirs);
}

std::size_t Hub::attached() const { return loop_->attached(); }

bool Hub::HasListener() const { return loop_->TakeTurn()->HasListener(); }

bool Hub::Serves(pid_t process) const { return loop_->Serves(process); }

std::vector<WireTraffic> Hub::Traffic() const { return loop_->TakeTurn()->traffic().Totals(); }

}  // namespace portcap::fabric
