#pragma once

#include <map>
#include <memory>

#include "portcap/fabric/hub/connection_tracker.h"
#include "portcap/fabric/hub/loans.h"
#include "portcap/fabric/hub/protocol.h"
#include "portcap/fabric/network_runner.h"

namespace portcap::fabric::hub {

// A process, as the hub sees it. Its ids and QPs go with it. The fabric may send to it from any
// thread, but only the hub's own may Serve.
class ClientSession final : private DataPlane::PacketSink {
 public:
  struct Identity {
    bool privileged = false;
    pid_t process = 0;
    JobId job = 0;
  };

  // The pool may be null. `on_attach` is called outside any turn.
  ClientSession(Fd socket, const Poller& poller, NetworkRunner& runner, std::shared_ptr<Pool> pool,
                ConnectionTracker& connections, Identity identity, std::function<void()> on_attach);
  ~ClientSession() override;

  FramedSocket& pipe() { return socket_; }
  pid_t process() const { return process_; }

  // Makes this the answer to its Hello.
  void TurnAway(Error why) { refusal_ = std::move(why); }

  // False once the process has gone or has broken the protocol.
  bool Serve(std::uint32_t events);

 private:
  using Turn = NetworkRunner::Turn;

  bool Take(Frame frame);
  bool IsInOrder(const ToHub& message) const;
  void Send(ToProcess message);

  // Those that return nothing get no answer.
  Result<Answer> Run(const Hello& hello);
  Result<Answer> Run(const Attach& attach);
  static Result<Answer> Run(CatchUp) { return Answer{}; }
  Result<Answer> Run(OpenChannel);
  Result<Answer> Run(CloseChannel request);
  Result<Answer> Run(const Command& command);
  Result<Answer> Run(CreateQp request);
  Result<Answer> Run(const SetMembership& request);
  Result<Answer> Run(const Change& change);
  Result<Answer> Run(const SetFaults& request);
  void Run(MoveQp request);
  void Run(DestroyQp request);
  void Run(const ReportQp& request);
  void Run(Packet packet);
  void Run(Return returned) { loans_->OnReturn(returned); }

  void OnPacket(Packet packet) override;
  void OnQpEvent(QpName qp, const QpEvent& event) override;
  void OnHostChanged(const std::shared_ptr<const Host>& now) override;
  std::size_t backlog() const override { return socket_.backlog(); }

  FramedSocket socket_;
  NetworkRunner& runner_;
  const std::shared_ptr<Pool> pool_;
  std::shared_ptr<Loans> loans_;  // Null unless the process has mapped the pool.
  ConnectionTracker& connections_;
  const pid_t process_;
  const JobId job_;
  const std::function<void()> on_attach_;
  std::optional<Error> refusal_;
  bool greeted_ = false;
  std::size_t host_ = 0;
  ucma::Client client_;

  // What these point to is used only in a turn.
  std::unique_ptr<DataPlane::QpClient> qp_client_;                    // Null until it attaches.
  std::map<std::uint32_t, std::unique_ptr<ucma::Session>> sessions_;  // By handle.
};

}  // namespace portcap::fabric::hub
