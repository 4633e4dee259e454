#include "portcap/fabric/hub/hub.h"

#include <fmt/core.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "portcap/base/blocking_io.h"
#include "portcap/base/thread/quiet_thread.h"
#include "portcap/fabric/hub/client_session.h"

namespace portcap::fabric {
namespace {

using hub::ClientSession;

constexpr uid_t kRoot = 0;

// A listening socket, and its name.
class Acceptor {
 public:
  static Result<std::unique_ptr<Acceptor>> Open(const std::filesystem::path& path) {
    const sockaddr_un address = PORTCAP_TRY(hub::SocketAddressOf(path));
    Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    // The name takes the socket's mode, so it is never open to others.
    if (!listener || fchmod(listener.get(), S_IRUSR | S_IWUSR) != 0 ||
        bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
      return Failure(path, errno);
    }
    auto acceptor = std::make_unique<Acceptor>(std::move(listener), path);
    if (listen(acceptor->fd(), SOMAXCONN) != 0) return Failure(path, errno);
    return acceptor;
  }

  Acceptor(Fd listener, const std::filesystem::path& path) : listener_(std::move(listener)) {
    std::error_code ignored;
    path_ = std::filesystem::absolute(path, ignored);
  }
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;
  ~Acceptor() { unlink(path_.c_str()); }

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
  Loop(std::shared_ptr<NetworkRunner> runner, Poller poller, HubOptions options)
      : runner_(std::move(runner)), poller_(std::move(poller)), state_{std::move(options)} {}

  ~Loop() {
    if (!thread_.joinable()) return;
    eventfd_write(stop_.get(), 1);
    thread_.join();
    // Otherwise those that go later would hear of their peers' going first.
    for (const auto& [fd, client] : clients_) client->pipe().Break();
  }

  Result<void> Start() {
    stop_ = Fd(eventfd(0, EFD_CLOEXEC));
    if (!stop_) return SystemError("make an eventfd", errno);
    PORTCAP_TRY(poller_.Add(stop_.get(), EPOLLIN));
    thread_ = PORTCAP_TRY(StartQuietThread([this] { Run(); }));
    return {};
  }

  // It is edge-triggered, so that a caller for whom we have no descriptor does not make us spin.
  Result<void> Add(std::unique_ptr<Acceptor> acceptor) {
    const std::scoped_lock lock(mutex_);
    KeepSpare();
    PORTCAP_TRY(poller_.Add(acceptor->fd(), EPOLLIN | EPOLLET));
    acceptors_.push_back(std::move(acceptor));
    return {};
  }

  Result<void> Admit(Fd socket) {
    const std::scoped_lock lock(mutex_);
    return AdmitLocked(std::move(socket));
  }

  std::size_t attached() const { return state_.attached; }
  NetworkRunner::Turn TakeTurn() const { return runner_->TakeTurn(); }

  template <typename Total>
  auto Count(Total total) {
    const NetworkRunner::Turn network = TakeTurn();
    state_.ring_members.CountTraffic(network->traffic());
    return std::invoke(total, network->traffic());
  }

  std::vector<QpResource> QpsOn(std::size_t host) {
    const std::scoped_lock lock(mutex_);
    const NetworkRunner::Turn turn = TakeTurn();
    std::vector<QpResource> list;
    for (const auto& [fd, client] : clients_) client->ListQps(host, list);
    return list;
  }

  // In a turn, as each process's shelf is assigned.
  std::function<PacketBuffer(std::size_t)> MakeAllocator() {
    if (!state_.pool) return [](std::size_t size) { return PacketBuffer(size); };
    const auto loans =
        std::make_shared<hub::Loans>(hub::Loans::End::kHub, state_.pool, [](hub::Return) {});
    const NetworkRunner::Turn turn = TakeTurn();
    if (const std::optional<hub::Shelf> shelf = loans->Assign()) loans->Stock(*shelf);
    return std::bind_front(&hub::Loans::Allocate, loans);
  }

  bool Serves(pid_t process) {
    const std::scoped_lock lock(mutex_);
    return std::ranges::any_of(
        clients_, [&](const auto& entry) { return entry.second->process() == process; });
  }

  bool ServesEndedProcess() {
    const std::scoped_lock lock(mutex_);
    return std::ranges::any_of(
        clients_, [](const auto& entry) { return entry.second->pipe().PeerHasGone(); });
  }

 private:
  void Run() {
    constexpr std::size_t kEventsAtOnce = 64;
    std::array<epoll_event, kEventsAtOnce> room{};
    while (true) {
      for (const epoll_event& event : poller_.Wait(room)) {
        const int fd = event.data.fd;
        if (fd == stop_.get()) return;
        ClientSession* client = Find(fd);
        if (client != nullptr && client->Serve(event.events)) continue;
        // A client that leaves frees a descriptor, for which a caller may be waiting.
        const std::scoped_lock lock(mutex_);
        clients_.erase(fd);
        AdmitCallers();
      }
    }
  }

  // Null for an acceptor. Only this thread removes clients.
  ClientSession* Find(int fd) {
    const std::scoped_lock lock(mutex_);
    const auto found = clients_.find(fd);
    return found == clients_.end() ? nullptr : found->second.get();
  }

  // One that is refused sees its socket close. With no descriptor left, the spare lets us tell one
  // caller at a time why.
  void AdmitCallers() {
    for (const auto& acceptor : acceptors_) {
      KeepSpare();
      while (Fd socket = acceptor->Accept()) (void)AdmitLocked(std::move(socket));
      if ((errno != EMFILE && errno != ENFILE) || !spare_) continue;
      spare_ = {};
      if (Fd socket = acceptor->Accept()) (void)AdmitLocked(std::move(socket), OutOfDescriptors());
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
    auto client = std::make_unique<ClientSession>(
        std::move(socket), poller_, *runner_, state_,
        ClientSession::Identity{peer.uid == kRoot, peer.pid, state_.options.job_of(peer.pid)});
    if (refusal) client->TurnAway(*refusal);
    PORTCAP_TRY(client->pipe().Watch());
    clients_.emplace(fd, std::move(client));
    return {};
  }

  const std::shared_ptr<NetworkRunner> runner_;
  const Poller poller_;
  hub::HubState state_;
  Fd stop_;
  std::thread thread_;

  std::mutex mutex_;                                       // Taken before a turn, never in one.
  Fd spare_;                                               // Guarded by mutex_.
  std::vector<std::unique_ptr<Acceptor>> acceptors_;       // Likewise.
  std::map<int, std::unique_ptr<ClientSession>> clients_;  // Likewise. By descriptor.
};

Error OutOfDescriptors() {
  return {ErrorCode::kUnavailable, "the fabric has no descriptor left for another process",
          "raise `ulimit -n` before starting it, or run fewer processes at once", EMFILE};
}

Result<std::unique_ptr<Hub>> Hub::Start(Fabric fabric, HubOptions options) {
  if (!fabric.runner_->real_time()) {
    return Error{ErrorCode::kInvalidArgument, "a hub cannot serve a stepped fabric",
                 "start the fabric with Pace::kRealTime"};
  }
  auto loop = std::make_unique<Loop>(std::move(fabric.runner_), PORTCAP_TRY(Poller::Create()),
                                     std::move(options));
  PORTCAP_TRY(loop->Start());
  return std::unique_ptr<Hub>(new Hub(std::move(loop)));
}

Hub::Hub(std::unique_ptr<Loop> loop) : loop_(std::move(loop)) {}
Hub::~Hub() = default;

Result<void> Hub::ListenAt(const std::filesystem::path& socket) {
  return loop_->Add(PORTCAP_TRY(Acceptor::Open(socket)));
}

Result<Fd> Hub::Connect() {
  auto [ours, theirs] = PORTCAP_TRY(MakeSocketPair());
  PORTCAP_TRY(loop_->Admit(std::move(ours)));
  return std::move(theirs);
}

std::size_t Hub::attached() const { return loop_->attached(); }

bool Hub::HasListener() const { return loop_->TakeTurn()->HasListener(); }

bool Hub::Serves(pid_t process) const { return loop_->Serves(process); }

void Hub::CatchUp() const {
  while (loop_->ServesEndedProcess()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

std::vector<WireTraffic> Hub::Traffic() const { return loop_->Count(&TrafficCounter::Totals); }

std::map<std::size_t, HostCounters> Hub::Counters() const {
  return loop_->Count(&TrafficCounter::ByHost);
}

std::vector<QpResource> Hub::QpsOn(std::size_t host) const { return loop_->QpsOn(host); }

void Hub::SetObserver(FaultObserver* observer) { loop_->TakeTurn()->SetObserver(observer); }

std::function<PacketBuffer(std::size_t)> Hub::MakeAllocator() { return loop_->MakeAllocator(); }

}  // namespace portcap::fabric
