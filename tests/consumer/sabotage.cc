#include <rdma/rdma_user_cm.h>

#include <atomic>
#include <barrier>
#include <future>

#include "portcap/base/blocking_io.h"
#include "portcap/base/process/process.h"
#include "portcap/provider/interfaces.h"
#include "portcap/tests/consumer/meeting.h"
#include "portcap/ucma/channel.h"

namespace portcap {
namespace {

// Verbs are plain functions, so these cannot be a test's own.
std::atomic<int> calls_until_failure = 0;
std::atomic<int> live_objects = 0;
BaseVerbs real_verbs;

bool Fails() { return --calls_until_failure == 0; }

template <auto Verb, typename T, typename... Arguments>
T* Make(Arguments... arguments) {
  if (Fails()) {
    errno = ENOMEM;
    return nullptr;
  }
  T* object = (real_verbs.*Verb)(arguments...);
  if (object != nullptr) ++live_objects;
  return object;
}

template <auto Verb, typename T>
int Release(T* object) {
  const int os_error = (real_verbs.*Verb)(object);
  if (os_error == 0) --live_objects;
  return os_error;
}

constexpr BaseVerbs kFailingVerbs{.open_device = Make<&BaseVerbs::open_device>,
                                  .close_device = Release<&BaseVerbs::close_device>,
                                  .alloc_pd = Make<&BaseVerbs::alloc_pd>,
                                  .dealloc_pd = Release<&BaseVerbs::dealloc_pd>,
                                  .reg_mr = Make<&BaseVerbs::reg_mr>,
                                  .dereg_mr = Release<&BaseVerbs::dereg_mr>,
                                  .create_comp_channel = Make<&BaseVerbs::create_comp_channel>,
                                  .destroy_comp_channel = Release<&BaseVerbs::destroy_comp_channel>,
                                  .create_cq = Make<&BaseVerbs::create_cq>,
                                  .destroy_cq = Release<&BaseVerbs::destroy_cq>,
                                  .create_qp = Make<&BaseVerbs::create_qp>,
                                  .modify_qp =
                                      [](ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
                                        return Fails() ? ENOMEM
                                                       : real_verbs.modify_qp(qp, attributes, mask);
                                      },
                                  .destroy_qp = Release<&BaseVerbs::destroy_qp>};

class FailingChannel final : public Channel {
 public:
  explicit FailingChannel(std::unique_ptr<Channel> real) : real_(std::move(real)) {}

  int Execute(ByteView request, std::span<std::byte> reply) override {
    const std::uint32_t command = Load<rdma_ucm_cmd_hdr>(request).cmd;
    // A look that finds no event is no step, and nothing can be done if destroying fails.
    const bool is_step = command == RDMA_USER_CM_CMD_GET_EVENT
                             ? IsReadable(ready_fd())
                             : command != RDMA_USER_CM_CMD_DESTROY_ID;
    return is_step && Fails() ? ENOMEM : real_->Execute(request, reply);
  }
  int ready_fd() const override { return real_->ready_fd(); }
  std::uint32_t handle() const override { return real_->handle(); }

 private:
  std::unique_ptr<Channel> real_;
};

class FailingSources final : public ChannelSource, public HostSource {
 public:
  explicit FailingSources(Environment real) : real_(std::move(real)) {}

  Result<std::unique_ptr<Channel>> Open() override {
    if (Fails()) return SystemError("open a channel", EMFILE);
    return std::make_unique<FailingChannel>(PORTCAP_TRY(real_.channels->Open()));
  }
  Result<std::shared_ptr<const Host>> Current() override {
    if (Fails()) return SystemError("read the host", EMFILE);
    return real_.host->Current();
  }
  Result<std::shared_ptr<const Latch>> NextChange() override {
    if (Fails()) return SystemError("watch the host", EMFILE);
    return real_.host->NextChange();
  }

 private:
  Environment real_;
};

Environment Failing(Environment environment) {
  real_verbs = environment.provider.Query<BaseVerbs>({"", 1}).value();
  const auto sources = std::make_shared<FailingSources>(environment);
  environment.host = sources;
  environment.channels = sources;
  environment.provider.query_interface = [](void*, const InterfaceGuid* guid,
                                            const PortName*) -> const void* {
    return *guid == BaseVerbs::kGuid ? &kFailingVerbs : nullptr;
  };
  return environment;
}

void ExpectExplained(const Error& error) {
  EXPECT_NE(error.code, ErrorCode::kTimedOut) << error.cause;
  EXPECT_NE(error.cause, "");
}

void MeetOnce(const Environment& client, const Environment& server, const std::string& address) {
  Result<Listener> listener = Listener::Open(address + ":0", server);
  if (!listener) {
    ExpectExplained(listener.error());
    return;
  }
  const Buffer inbox(8);
  const ConnectionOptions options{
      .timeout = kLongWait, .prepare = [&](Connection& end) { return end.PostReceive(inbox); }};
  Meeting meeting =
      Meet(StartConnect(listener->endpoints(), {options}, client), *listener, options);
  if (calls_until_failure > 0) {
    Must(std::move(meeting.client));
    Must(std::move(meeting.server));
    return;
  }
  if (!meeting.client) ExpectExplained(meeting.client.error());
  if (!meeting.server) ExpectExplained(meeting.server.error());
}

// One way for an end to go.
void Leave(std::optional<Connection>& end, int way) {
  if (way == 1) std::ignore = end->Disconnect(Duration::zero());
  if (way == 2) {
    const Result<void> left = end->Disconnect(kLongWait);
    EXPECT_TRUE(left) << left.error().cause;
  }
  if (way == 3) {
    std::ignore = end->PostWrite({}, {});
    std::ignore = end->PollCompletion();
  }
  end.reset();
}

}  // namespace

int FailEachStep(Environment client, Environment server, const std::string& address,
                 const std::function<bool()>& all_gone) {
  client.linger = server.linger = {};
  int steps = 0;
  for (const bool on_client : {true, false}) {
    const Environment failing = Failing(on_client ? client : server);
    for (int step = 1; !testing::Test::HasFailure(); ++step, ++steps) {
      SCOPED_TRACE(testing::Message() << (on_client ? "client" : "server") << " step " << step);
      calls_until_failure = step;
      MeetOnce(on_client ? failing : client, on_client ? server : failing, address);
      const bool was_reached = calls_until_failure.exchange(0) <= 0;
      EXPECT_TRUE(Eventually(Deadline(kLongWait), [&] { return live_objects == 0 && all_gone(); }))
          << live_objects << " verbs objects are left";
      if (!was_reached) break;
    }
  }
  return steps;
}

void RaceEndings(Environment client, Environment server, const std::string& address, int rounds) {
  constexpr int kWays = 4;
  client.report_loss = server.report_loss = nullptr;  // One of the ways is to lose a write.
  Listener listener = Must(Listener::Open(address + ":0", server));
  for (int round = 0; round < rounds; ++round) {
    const Buffer shared(8);  // Both ends post to it.
    const ConnectionOptions options{
        .timeout = kLongWait, .prepare = [&](Connection& end) { return end.PostReceive(shared); }};
    Meeting meeting =
        Meet(StartConnect(listener.endpoints(), {options}, client), listener, options);
    std::optional<Connection> one = Must(std::move(meeting.client));
    std::optional<Connection> other = Must(std::move(meeting.server));
    std::barrier start(2);
    const auto leave = [&](std::optional<Connection>* end, int way) {
      start.arrive_and_wait();
      Leave(*end, way);
    };
    std::future<void> racing = std::async(std::launch::async, leave, &one, round % kWays);
    leave(&other, round / kWays % kWays);
    racing.get();
  }
}

}  // namespace portcap
