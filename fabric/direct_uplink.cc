#include "portcap/fabric/direct_uplink.h"

#include "portcap/base/thread/quiet_thread.h"
#include "portcap/fabric/no_cancel.h"

namespace portcap::fabric {

DirectUplink::DirectUplink(std::shared_ptr<NetworkRunner> runner, std::size_t host)
    : runner_(std::move(runner)) {
  const NetworkRunner::Turn network = runner_->TakeTurn();
  port_options_ = network->description().hosts[host].port_options;
  memory_lock_ = network->description().hosts[host].memory_lock;
  host_ = network->HostNow(host);
  PacketSink& owner = *this;
  qp_client_ = std::make_unique<DataPlane::QpClient>(network->data_plane(), host, owner);
}

Result<std::shared_ptr<DirectUplink>> DirectUplink::Start(std::shared_ptr<NetworkRunner> runner,
                                                          std::size_t host) {
  std::shared_ptr<DirectUplink> uplink(new DirectUplink(std::move(runner), host));
  if (!uplink->runner_->real_time()) return uplink;
  uplink->thread_ = PORTCAP_TRY(StartQuietThread([self = uplink.get()] { self->Run(); }));
  return uplink;
}

DirectUplink::~DirectUplink() {
  const NoCancel no_cancel;
  {
    const NetworkRunner::Turn turn = runner_->TakeTurn();
    qp_client_.reset();
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  posted_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void DirectUplink::CatchUp() {
  if (backlog_ == 0) return;
  const NoCancel no_cancel;
  const std::scoped_lock listening(listener_mutex_);
  std::unique_lock lock(mutex_);
  // What comes meanwhile is left to the thread.
  for (std::size_t count = notifications_.size(); count > 0; --count) {
    Notification notification = std::move(notifications_.front());
    notifications_.pop_front();
    const std::size_t weight = WeightOf(notification);
    lock.unlock();
    Notify(std::move(notification));
    lock.lock();
    backlog_ -= weight;
  }
}

DirectUplink::Call::Call(DirectUplink* uplink) : uplink_(uplink) {
  if (uplink_ == nullptr) return;
  const std::scoped_lock lock(uplink_->mutex_);
  ++uplink_->calls_;
}

// NOLINTNEXTLINE(bugprone-exception-escape): no variant is misread.
DirectUplink::Call::~Call() {
  if (uplink_ == nullptr) return;
  uplink_->CatchUp();
  const std::scoped_lock lock(uplink_->mutex_);
  --uplink_->calls_;
  if (!uplink_->notifications_.empty()) uplink_->posted_.notify_one();
}

void DirectUplink::SetListener(Listener* listener) {
  const std::scoped_lock lock(listener_mutex_);
  listener_ = listener;
}

std::shared_ptr<const Host> DirectUplink::host() const {
  const std::scoped_lock lock(mutex_);
  return host_;
}

PortOptions DirectUplink::OptionsOf(const Port& port) const {
  const auto found = port_options_.find(port.Name());
  return found == port_options_.end() ? PortOptions{} : found->second;
}

void DirectUplink::Send(Packet packet) {
  const NetworkRunner::Turn turn = runner_->TakeTurn();
  qp_client_->Send(std::move(packet));
}

void DirectUplink::Report(QpName qp, const QpReport& report) {
  const NetworkRunner::Turn turn = runner_->TakeTurn();
  qp_client_->Report(qp, report);
}

Result<QpName> DirectUplink::CreateQp(int device, bool iwarp) {
  const NetworkRunner::Turn turn = runner_->TakeTurn();
  return qp_client_->CreateQp(device, iwarp);
}

Result<void> DirectUplink::JoinGroup(QpName qp, int port, const Gid& group) {
  const NetworkRunner::Turn turn = runner_->TakeTurn();
  return qp_client_->JoinGroup(qp, port, group);
}

Result<void> DirectUplink::LeaveGroup(QpName qp, int port, const Gid& group) {
  const NetworkRunner::Turn turn = runner_->TakeTurn();
  return qp_client_->LeaveGroup(qp, port, group);
}

void DirectUplink::MoveQp(QpName qp, QpState state) {
  const NetworkRunner::Turn turn = runner_->TakeTurn();
  qp_client_->MoveQp(qp, state);
}

void DirectUplink::DestroyQp(QpName qp) {
  const NetworkRunner::Turn turn = runner_->TakeTurn();
  qp_client_->DestroyQp(qp);
}

std::size_t DirectUplink::WeightOf(const Notification& notification) {
  const auto* packet = std::get_if<Packet>(&notification);
  return sizeof notification + (packet != nullptr ? packet->content.size() : 0);
}

void DirectUplink::Post(Notification notification) {
  {
    const std::scoped_lock lock(mutex_);
    backlog_ += WeightOf(notification);
    notifications_.push_back(std::move(notification));
    if (calls_ > 0) return;
  }
  posted_.notify_one();
}

void DirectUplink::Run() {
  std::unique_lock lock(mutex_);
  while (true) {
    posted_.wait(lock, [this] { return stopping_ || !notifications_.empty(); });
    if (stopping_) return;
    lock.unlock();
    CatchUp();
    lock.lock();
  }
}

void DirectUplink::Notify(Notification notification) {
  if (const auto* now = std::get_if<std::shared_ptr<const Host>>(&notification)) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<const Host> before = std::exchange(host_, *now);
    lock.unlock();
    if (listener_ != nullptr) listener_->OnHostChanged(*before, **now);
  } else if (listener_ == nullptr) {
    return;
  } else if (const auto* event = std::get_if<std::pair<QpName, QpEvent>>(&notification)) {
    listener_->OnQpEvent(event->first, event->second);
  } else {
    listener_->OnPacket(std::get<Packet>(std::move(notification)));
  }
}

}  // namespace portcap::fabric
