#pragma once

#include <atomic>
#include <map>
#include <memory>

#include "portcap/fabric/hub/connection_tracker.h"
#include "portcap/fabric/hub/hub_options.h"
#include "portcap/fabric/hub/loans.h"
#include "portcap/fabric/hub/protocol.h"
#include "portcap/fabric/hub/qp_resource.h"
#include "portcap/fabric/hub/ring_members.h"
#include "portcap/fabric/network_runner.h"

namespace portcap::fabric::hub {

// What the sessions of one hub have in common. It must outlive them.
struct HubState {
  const HubOptions options;
  const std::shared_ptr<Pool> pool = Pool::Create();  // May be null.
  std::atomic<std::size_t> attached = 0;

  // These are used only in a turn.
  ConnectionTracker connections;
  RingMembers ring_members;
  std::map<std::size_t, std::uint32_t> attached_by_host;
};

// A process, as the hub sees it. Its ids and QPs go with it. The fabric may send to it from any
// thread, but only the hub's own may Serve.
class ClientSession final : private DataPlane::PacketSink, private RingMembers::Owner {
 public:
  struct Identity {
    bool privileged = false;
    pid_t process = 0;
    JobId job = 0;
  };

  ClientSession(Fd socket, const Poller& poller, NetworkRunner& runner, HubState& hub,
                Identity identity);
  ~ClientSession() override;

  FramedSocket& pipe() { return socket_; }
  pid_t process() const { return process_; }

  // In a turn. Adds its QPs if it is on that host.
  void ListQps(std::size_t host, std::vector<QpResource>& list) const;

  // Makes this the answer to its Hello.
  void TurnAway(Error why) { refusal_ = std::move(why); }

  // False once the process has gone or has broken the protocol.
  bool Serve(std::uint32_t events);

 private:
  using Turn = NetworkRunner::Turn;

  bool Take(Frame frame);
  bool IsInOrder(const ToHub& message) const;
  void Send(ToProcess message);
  VerbsOptions VerbsOptionsOn(const HostDescription& host);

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
  Result<Answer> Run(OpenRings);
  void Run(RingsOpened);
  void Run(const FindRoute& request);
  void Run(MemberGone released);
  void Run(const Finding& finding);
  void Run(MoveQp request);
  void Run(DestroyQp request);
  void Run(const ReportQp& request);
  void Run(const ShowQp& request);
  void Run(Packet packet);
  void Run(Return returned) { loans_->OnReturn(returned); }

  void OnPacket(Packet packet) override;
  void OnQpEvent(QpName qp, const QpEvent& event) override;
  void OnHostChanged(const std::shared_ptr<const Host>& now) override;
  void OnRoutesChanged() override;
  std::uint32_t messages_sent() const override { return socket_.frames_sent(); }
  void OnMemberGone(link::MemberId member) override { Send(MemberGone{member}); }
  std::size_t backlog() const override { return socket_.backlog(); }

  FramedSocket socket_;
  NetworkRunner& runner_;
  HubState& hub_;
  std::shared_ptr<Loans> loans_;  // Null unless the process has mapped the pool.
  const pid_t process_;
  const JobId job_;
  std::optional<Error> refusal_;
  bool greeted_ = false;
  std::size_t host_ = 0;
  ucma::Client client_;

  std::optional<link::MemberId> member_;  // Changed only in a turn, like the next.
  std::map<QpName, QpSummary> qp_summaries_;

  // What these point to is used only in a turn.
  std::unique_ptr<DataPlane::QpClient> qp_client_;                    // Null until it attaches.
  std::map<std::uint32_t, std::unique_ptr<ucma::Session>> sessions_;  // By handle.
};

}  // namespace portcap::fabric::hub
