#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <list>

#include "portcap/base/waiter.h"
#include "portcap/tools/commands/ping/gids.h"
#include "portcap/tools/commands/ping/manual.h"
#include "portcap/tools/commands/ping/pair_test_run.h"
#include "portcap/tools/commands/ping/ping.h"
#include "portcap/tools/commands/ping/protocol.h"
#include "portcap/tools/commands/ping/token.h"

namespace portcap::ping {
namespace {

constexpr std::size_t kMaxClients = 64;
constexpr Duration kGlance = std::chrono::milliseconds(20);

// Carries out one client's requests.
class ClientHandler {
 public:
  ClientHandler(ControlChannel line, const ManualServerOptions& options,
                const Environment& environment)
      : channel_(std::move(line)), options_(options), environment_(environment) {}

  // Whether every pair passed. Empty for a client that has the wrong token.
  Result<std::optional<bool>> Run() && {
    if (!PORTCAP_TRY(Authenticate())) return std::nullopt;
    PORTCAP_TRY(Introduce());
    bool all_passed = true;
    while (true) {
      const TestRequest test_request = PORTCAP_TRY(channel_.Receive<TestRequest>());
      if (test_request.wire) {
        PORTCAP_TRY(Reply(Wire(*test_request.wire)));
        if (listener_) ServeThroughRdmaCm(*test_request.wire);
      } else if (test_request.check) {
        PORTCAP_TRY(Reply(Check(*test_request.check)));
      } else if (test_request.outcome) {
        qp_.reset();
        all_passed = all_passed && !test_request.outcome->error;
        options_.on_outcome(channel_.peer(), *test_request.outcome);
        PORTCAP_TRY(channel_.Send(Answer{}));
      } else {
        return all_passed;
      }
    }
  }

 private:
  // Says nothing to a caller that has not greeted. It may be siw, which crashes its kernel on a
  // reply that is not iWARP's.
  Result<bool> Authenticate() {
    PORTCAP_TRY(channel_.Receive<Greeting>());
    const std::string nonce = PORTCAP_TRY(RandomText());
    PORTCAP_TRY(channel_.Send(Challenge{nonce}));
    const Proof proof = PORTCAP_TRY(channel_.Receive<Proof>());
    const auto is_held = [&](const std::string& token) {
      return IsSignature(proof.digest, token, nonce);
    };
    if (std::ranges::any_of(options_.tokens, is_held)) return true;

    const std::string remedy = fmt::format(
        "give the client the {} that the server printed, or was started with", kTokenVariable);
    options_.on_error(
        {ErrorCode::kRejected,
         fmt::format("refused {}: it has the wrong token", channel_.peer().ToString()), remedy});
    const Error refusal{ErrorCode::kRejected, "this client does not have its token", remedy};
    (void)channel_.Send(Introduction{.refusal = refusal});
    return false;
  }

  Result<void> Introduce() {
    if (Result<void> ready = ReadHost(); !ready) {
      (void)channel_.Send(Introduction{.refusal = ready.error()});
      return ready;
    }
    const IpAddress called = PORTCAP_TRY(channel_.LocalAddress());
    return channel_.Send(Introduction{
        .host = host_->name, .side = side_, .addressed_port = PortHolding(*host_, called)});
  }

  Result<void> ReadHost() {
    host_ = PORTCAP_TRY(environment_.host->Current());
    side_ = PORTCAP_TRY(SideOf(*host_, options_.choices, Role::kServer));
    environment_.host = FixedHostSource(*host_);
    return {};
  }

  Result<void> Reply(const Result<Answer, Failure>& answer) {
    if (answer) return channel_.Send(*answer);
    if (answer.error().step == Step::kExchange) return answer.error();
    return channel_.Send(Answer{.failure = answer.error()});
  }

  // The client cannot see our routes, so among entries for one GID the choice is ours.
  GidEntry RefineGid(const Port& port, const Wiring& wiring) const {
    const GidEntry& planned = wiring.plan.server.gid;
    if (wiring.gid_is_fixed || !port.Has(Cap::kEthAh)) return planned;
    std::vector<GidEntry> twins = port.gids;
    std::erase_if(twins, [&](const GidEntry& entry) {
      return entry.gid != planned.gid || entry.type != planned.type || entry.index > kMaxGidIndex;
    });
    const auto best = ChooseGids(*host_, twins, std::span(&wiring.plan.client.gid, 1));
    return best ? best->own : planned;
  }

  Result<Answer, Failure> Wire(const Wiring& wiring) {
    qp_.reset();
    const End& client = wiring.plan.client;
    End own = wiring.plan.server;
    const Port* port = FindPort(side_.table, own.port);
    const bool by_hand = wiring.plan.addressing != Addressing::kRdmaCm;
    if (port == nullptr || std::ranges::count(port->gids, own.gid) == 0 ||
        !port->Has(by_hand ? Cap::kIbCm : Cap::kIwCm)) {
      return Failure{{ErrorCode::kNoGid,
                      fmt::format("{} with GID {} is not on offer", own.port, TextOf(own.gid)),
                      "its table has changed since the run began; try again"},
                     Step::kTable};
    }
    own.gid = RefineGid(*port, wiring);
    Wired wired{.gid = own.gid};
    if (!port->Has(Cap::kTechIb)) wired.route_doubt = DoubtRoute(*host_, own.gid, client.gid);

    const Result<void, Failure> ready =
        by_hand ? WireByHand(*port, own, wiring) : During(Step::kRdmaCm, Listen(own));
    if (!ready) return Answer{.failure = ready.error(), .wired = wired};
    if (by_hand) {
      wired.details = qp_->details();
    } else {
      wired.rdma_cm_port = listener_->endpoints().front().port;
    }
    return Answer{.wired = wired};
  }

  Result<void, Failure> WireByHand(const Port& port, const End& own, const Wiring& wiring) {
    const End& client = wiring.plan.client;
    qp_ = PORTCAP_TRY(WiredQp::Create(environment_.provider, port, own, client.size));
    PORTCAP_TRY(qp_->PostReceive());
    return qp_->Connect(wiring.plan.addressing, client, wiring.details);
  }

  Result<void> Listen(const End& own) {
    const std::array local{Endpoint{IpAddress::FromGid(own.gid.gid)}};
    listener_.emplace(PORTCAP_TRY(Listener::Open(local, environment_)));
    return {};
  }

  // Until the client has come or given up. It meets any failure too, and reports it.
  void ServeThroughRdmaCm(const Wiring& wiring) {
    // The client is to give up first, so that it reports a silence and not our leaving.
    const Duration clients = std::chrono::milliseconds(wiring.rdma_cm_timeout_ms);
    const Duration limit = std::min(options_.timeout, clients) * 3 / 2;
    const Deadline deadline(options_.timeout);
    while (!deadline.Passed() && !channel_.HasInput()) {
      Result<Request> request = listener_->AwaitRequest(kGlance);
      if (!request && request.error().code == ErrorCode::kTimedOut) continue;
      if (request) (void)Serve(*std::move(request), limit);
      break;
    }
    listener_.reset();
  }

  Result<Answer, Failure> Check(std::uint32_t round) {
    if (!qp_) return channel_.Foreign("it asked for a check before any wiring");
    const std::uint32_t length = PORTCAP_TRY(qp_->AwaitReceive(options_.timeout));
    if (!IsIntact(qp_->written(), round, Operation::kWrite)) return Corrupt(Step::kWrite, round);
    if (length != qp_->received().size() || !IsIntact(qp_->received(), round, Operation::kSend)) {
      return Corrupt(Step::kSend, round);
    }
    Fill(qp_->outbox(), round, Operation::kRead);
    PORTCAP_TRY(qp_->PostReceive());
    return Answer{};
  }

  ControlChannel channel_;
  const ManualServerOptions& options_;
  Environment environment_;
  std::shared_ptr<const Host> host_;
  Side side_;
  std::unique_ptr<WiredQp> qp_;
  std::optional<Listener> listener_;
};

// The lines that are being served, each on a thread, and how those that have ended went.
class ClientHandlers {
 public:
  ClientHandlers(const ManualServerOptions& options, const Environment& environment)
      : options_(options), environment_(environment) {}

  bool idle() const { return running_.empty(); }
  // Empty until a line that counts has ended.
  const std::optional<Result<bool>>& verdict() const { return verdict_; }

  void Add(ControlChannel line) {
    if (running_.size() >= kMaxClients) {
      return options_.on_error(
          {ErrorCode::kRejected,
           fmt::format("refused {}: {} connections are open", line.peer().ToString(), kMaxClients),
           "run fewer sweeps against one server at once"});
    }
    const auto attend = [this](ControlChannel own) {
      Passed passed = ClientHandler(std::move(own), options_, environment_).Run();
      if (!passed && !options_.once) options_.on_error(passed.error());
      return passed;
    };
    running_.push_back(std::async(std::launch::async, attend, std::move(line)));
  }

  void Reap() {
    running_.remove_if([&](std::future<Passed>& handler) {
      if (handler.wait_for(Duration::zero()) != std::future_status::ready) return false;
      const Passed passed = handler.get();
      if (verdict_ && !*verdict_) return true;  // The first error stands.
      if (!passed) {
        verdict_.emplace(passed.error());
      } else if (passed->has_value()) {
        verdict_.emplace(**passed && (!verdict_ || **verdict_));
      }
      return true;
    });
  }

 private:
  using Passed = Result<std::optional<bool>>;

  const ManualServerOptions& options_;
  const Environment& environment_;
  std::optional<Result<bool>> verdict_;
  std::list<std::future<Passed>> running_;
};

}  // namespace

Result<bool> RunManualServer(const ControlListener& board, const ManualServerOptions& options,
                             const Environment& environment, const std::stop_token& stop) {
  constexpr Duration kRespite = std::chrono::seconds(1);
  const Wait wait(kForever, stop);
  Waiter waiter(wait);
  ClientHandlers handlers(options, environment);
  while (true) {
    handlers.Reap();
    Result<std::optional<ControlChannel>> line = board.Answer(options.timeout);
    if (!line) {  // For want of descriptors, which come back as lines end.
      if (options.once) return line.error();
      options.on_error(line.error());
      PORTCAP_TRY(waiter.Sleep({}, kRespite));
    } else if (*line) {
      handlers.Add(std::move(**line));
    } else if (options.once && handlers.verdict() && handlers.idle()) {
      return *handlers.verdict();
    } else {
      PORTCAP_TRY(waiter.Sleep(board.fds(), handlers.idle() ? kForever : kGlance));
    }
  }
}

}  // namespace portcap::ping
