#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <variant>

#include "portcap/fabric/network_runner.h"

namespace portcap::fabric {

// The uplink of software verbs that share a process with their fabric. A call takes a turn at the
// network on the caller's thread. What comes back waits for CatchUp or for a thread of its own,
// since a listener takes locks that are held while sending. A stepped fabric has no such thread.
class DirectUplink final : public Uplink, private DataPlane::PacketSink {
 public:
  static Result<std::shared_ptr<DirectUplink>> Start(std::shared_ptr<NetworkRunner> runner,
                                                     std::size_t host);
  ~DirectUplink() override;

  // Has the listener hear all that has happened so far, on this thread. Hold no lock, and no turn.
  void CatchUp();

  // Catches up as it ends, and meanwhile saves waking the thread. The uplink may be null.
  class Call {
   public:
    explicit Call(DirectUplink* uplink);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();

   private:
    DirectUplink* const uplink_;
  };

  void SetListener(Listener* listener) override;
  std::shared_ptr<const Host> host() const override;
  PortOptions OptionsOf(const Port& port) const override;
  VerbsOptions verbs_options() const override { return {.memory_lock = memory_lock_}; }
  void Send(Packet packet) override;
  void Report(QpName qp, const QpReport& report) override;
  Result<QpName> CreateQp(int device, bool iwarp) override;
  Result<void> JoinGroup(QpName qp, int port, const Gid& group) override;
  Result<void> LeaveGroup(QpName qp, int port, const Gid& group) override;
  void MoveQp(QpName qp, QpState state) override;
  void DestroyQp(QpName qp) override;

 private:
  using Notification =
      std::variant<Packet, std::pair<QpName, QpEvent>, std::shared_ptr<const Host>>;

  DirectUplink(std::shared_ptr<NetworkRunner> runner, std::size_t host);

  void OnPacket(Packet packet) override { Post(std::move(packet)); }
  void OnQpEvent(QpName qp, const QpEvent& event) override { Post(std::pair(qp, event)); }
  void OnHostChanged(const std::shared_ptr<const Host>& now) override { Post(now); }
  std::size_t backlog() const override { return backlog_; }

  static std::size_t WeightOf(const Notification& notification);
  void Post(Notification notification);
  void Run();
  void Notify(Notification notification);

  const std::shared_ptr<NetworkRunner> runner_;
  std::map<std::string, PortOptions> port_options_;
  std::optional<std::uint64_t> memory_lock_;
  std::unique_ptr<DataPlane::QpClient> qp_client_;  // Used only in a turn.
  std::thread thread_;

  std::mutex listener_mutex_;     // Held while it runs.
  Listener* listener_ = nullptr;  // Guarded by listener_mutex_.

  mutable std::mutex mutex_;  // Guards all below. No other lock is taken under it.
  std::condition_variable posted_;
  std::deque<Notification> notifications_;
  int calls_ = 0;
  std::atomic<std::size_t> backlog_ = 0;  // Zero only when all has been told.
  std::shared_ptr<const Host> host_;      // As the listener knows it.
  bool stopping_ = false;
};

}  // namespace portcap::fabric
