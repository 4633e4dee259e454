#include "portcap/fabric/handles.h"

#include <sys/eventfd.h>

#include <cerrno>

#include "portcap/base/fd.h"
#include "portcap/fabric/no_cancel.h"

namespace portcap::fabric {
namespace {

// A flag that poll(2) can wait for. It makes no system call until its descriptor is asked for.
class ReadyFlag {
 public:
  void Set(bool ready) {
    if (std::exchange(ready_, ready) == ready || !fd_) return;
    const NoCancel no_cancel;
    // Neither can fail, as the count only moves between 0 and 1.
    eventfd_t count = 1;
    ready ? eventfd_write(fd_.get(), count) : eventfd_read(fd_.get(), &count);
  }

  Result<int> Descriptor() {
    if (!fd_) fd_ = Fd(eventfd(ready_ ? 1 : 0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!fd_) return SystemError("make a channel's descriptor", errno);
    return fd_.get();
  }

 private:
  bool ready_ = false;
  Fd fd_;
};

class FabricChannel final : public Channel {
 public:
  FabricChannel(std::shared_ptr<NetworkRunner> runner, std::shared_ptr<DirectUplink> uplink)
      : runner_(std::move(runner)), uplink_(std::move(uplink)) {}

  Result<void> Open(std::size_t host, ucma::Client client) {
    const NetworkRunner::Turn network = runner_->TakeTurn();
    // In real time it will be polled, and only here can a lack of descriptors be reported.
    if (runner_->real_time()) PORTCAP_TRY(ready_.Descriptor());
    session_ =
        PORTCAP_TRY(network->OpenChannel(host, client, [this](bool ready) { ready_.Set(ready); }));
    handle_ = session_->handle();
    return {};
  }

  ~FabricChannel() override {
    const NetworkRunner::Turn turn = runner_->TakeTurn();
    session_.reset();
  }

  int Execute(ByteView request, std::span<std::byte> reply) override {
    const DirectUplink::Call call(uplink_.get());
    const NetworkRunner::Turn turn = runner_->TakeTurn();
    const Result<void> done = session_->Execute(request, reply);
    return done ? 0 : done.error().os_error;
  }

  int ready_fd() const override {
    const NetworkRunner::Turn turn = runner_->TakeTurn();
    return ready_.Descriptor().value_or(-1);
  }

  std::uint32_t handle() const override { return handle_; }

 private:
  const std::shared_ptr<NetworkRunner> runner_;
  const std::shared_ptr<DirectUplink> uplink_;  // May be null, as in the classes below.
  std::uint32_t handle_ = 0;
  mutable ReadyFlag ready_;  // Used only in a turn, like the session.
  std::unique_ptr<ucma::Session> session_;
};

class FabricChannelSource final : public ChannelSource {
 public:
  FabricChannelSource(std::shared_ptr<NetworkRunner> runner, std::size_t host, bool privileged,
                      std::shared_ptr<DirectUplink> uplink)
      : runner_(std::move(runner)),
        uplink_(std::move(uplink)),
        host_(host),
        client_(runner_->TakeTurn()->AddClient(privileged)) {}

  Result<std::unique_ptr<Channel>> Open() override {
    auto channel = std::make_unique<FabricChannel>(runner_, uplink_);
    PORTCAP_TRY(channel->Open(host_, client_));
    return channel;
  }

 private:
  const std::shared_ptr<NetworkRunner> runner_;
  const std::shared_ptr<DirectUplink> uplink_;
  const std::size_t host_;
  const ucma::Client client_;
};

class FabricHostSource final : public HostSource {
 public:
  FabricHostSource(std::shared_ptr<NetworkRunner> runner, std::size_t host,
                   std::shared_ptr<DirectUplink> uplink)
      : runner_(std::move(runner)), uplink_(std::move(uplink)), host_(host) {}

  Result<std::shared_ptr<const Host>> Current() override {
    std::shared_ptr<const Host> host = runner_->TakeTurn()->FeedOf(host_).host();
    if (uplink_) uplink_->CatchUp();
    return host;
  }

  Result<std::shared_ptr<const Latch>> NextChange() override {
    return runner_->TakeTurn()->FeedOf(host_).NextChange();
  }

  std::optional<std::vector<PortEvent>> EventsBetween(
      const std::shared_ptr<const Host>& before,
      const std::shared_ptr<const Host>& after) override {
    return runner_->TakeTurn()->FeedOf(host_).EventsBetween(before, after);
  }

 private:
  const std::shared_ptr<NetworkRunner> runner_;
  const std::shared_ptr<DirectUplink> uplink_;
  const std::size_t host_;
};

class FabricQp final : public Qp {
 public:
  FabricQp(std::shared_ptr<NetworkRunner> runner, QpTable& table, std::uint32_t number)
      : runner_(std::move(runner)), table_(table), number_(number) {}

  ~FabricQp() override {
    const NetworkRunner::Turn turn = runner_->TakeTurn();
    table_.Destroy(number_);
  }

  std::uint32_t number() const override { return number_; }

  QpState state() const override {
    const NetworkRunner::Turn turn = runner_->TakeTurn();
    return *table_.StateOf(number_);
  }

  Result<void> MoveTo(QpState state) override {
    const NetworkRunner::Turn turn = runner_->TakeTurn();
    return table_.Move(number_, state);
  }

 private:
  const std::shared_ptr<NetworkRunner> runner_;
  QpTable& table_;  // Used only in a turn.
  const std::uint32_t number_;
};

}  // namespace

std::shared_ptr<ChannelSource> MakeChannelSource(std::shared_ptr<NetworkRunner> runner,
                                                 std::size_t host, bool privileged,
                                                 std::shared_ptr<DirectUplink> uplink) {
  return std::make_shared<FabricChannelSource>(std::move(runner), host, privileged,
                                               std::move(uplink));
}

std::shared_ptr<HostSource> MakeHostSource(std::shared_ptr<NetworkRunner> runner, std::size_t host,
                                           std::shared_ptr<DirectUplink> uplink) {
  return std::make_shared<FabricHostSource>(std::move(runner), host, std::move(uplink));
}

Result<std::unique_ptr<Qp>> MakeQp(std::shared_ptr<NetworkRunner> runner, std::size_t host,
                                   std::string_view port) {
  const NetworkRunner::Turn network = runner->TakeTurn();
  const Network::PortQps qps = PORTCAP_TRY(network->QpsOf(host, port));
  const std::uint32_t number = PORTCAP_TRY(qps.table->Create(qps.iwarp));
  return std::make_unique<FabricQp>(std::move(runner), *qps.table, number);
}

}  // namespace portcap::fabric
