// Requests to the ucma server from two processes, while time passes and devices come and go.

#include "portcap/cma/test_context.h"
#include "portcap/tests/fuzz/conversations.h"
#include "portcap/tests/fuzz/settle.h"
#include "portcap/tests/fuzz/target.h"
#include "portcap/ucma/server.h"

namespace portcap::fuzz {
namespace {

// Each is followed by a byte, which picks the channel unless it says otherwise.
enum class Step : std::uint8_t {
  kRequest,  // Then the request. All that is due runs after it.
  kHasty,    // The same, and nothing runs.
  kReopen,
  kWait,    // The byte is a power of two, in milliseconds.
  kChange,  // The byte picks the host's next state.
  kCount,
};

// As it is at first, without its device, with the device anew, and with its ports down.
const std::array<std::shared_ptr<const Host>, 4>& States() {
  static const auto states = [] {
    const Host usual = cma::ThreeKinds();
    Host without = usual;
    Host anew = usual;
    Host down = usual;
    without.table.ports.clear();
    for (Port& port : anew.table.ports) port.device.index = 8;
    for (Port& port : down.table.ports) port.state = PortState::kDown;
    const auto share = [](const Host& host) { return std::make_shared<const Host>(host); };
    return std::array{share(usual), share(without), share(anew), share(down)};
  }();
  return states;
}

class Client {
 public:
  Client(ucma::Server& server, std::uint64_t process)
      : session_(server.Open({process}, [this](bool ready) { ready_ = ready; })) {}

  void Execute(const Bytes& request) {
    const auto header = Load<rdma_ucm_cmd_hdr>(request);
    Bytes reply(std::min<std::size_t>(header.out, 1024));
    const bool was_ready = ready_;
    const Result<void> done = session_->Execute(request, reply);
    const int os_error = Succeeded(done) ? 0 : done.error().os_error;
    Require(done || os_error > 0, "a refusal has an errno");
    if (header.cmd != RDMA_USER_CM_CMD_GET_EVENT) return;
    Require(was_ready ? os_error != EAGAIN : !done, "it is ready exactly while an event waits");
  }

 private:
  bool ready_ = false;
  std::unique_ptr<ucma::Session> session_;
};

void Play(ScriptReader& script, cma::TestContext& context) {
  ucma::Server server(context.manager);
  std::array<std::optional<Client>, 3> clients;  // The first two are of one process.
  while (!script.done()) {
    const auto step = script.Choose<Step>();
    const auto byte = script.Take<std::uint8_t>();
    const std::size_t number = byte % clients.size();
    std::optional<Client>& client = clients[number];
    if (!client || step == Step::kReopen) client.emplace(server, number / 2);
    if (step <= Step::kHasty) client->Execute(script.TakeBytes());
    if (step == Step::kRequest) context.Settle();
    if (step == Step::kWait) context.timer_queue.Advance(std::chrono::milliseconds(1 << byte % 20));
    if (step == Step::kChange) context.manager.SetHost(States()[byte % States().size()]);
  }
}

void Run(std::string_view input) {
  ScriptReader script(input);
  cma::Settings settings;
  const auto quirks_off = script.Take<std::uint8_t>();
  for (const auto& [quirk, name] : NamesOf(cma::Quirk{})) {
    settings.quirks.Set(quirk, (quirks_off >> static_cast<int>(quirk) & 1) == 0);
  }
  cma::TestContext context(*States().front(), settings);
  Play(script, context);
  Settle(context.timer_queue);
  const cma::Manager::Census left = context.manager.TakeCensus();
  Require(left.ids + left.port_numbers + left.handshakes == 0, "closed channels leave nothing");
}

std::vector<std::string> Seeds() {
  constexpr std::uint8_t kZero = 0;
  std::vector<std::string> seeds;
  for (const Address& own :
       std::initializer_list<Address>{Ip("192.0.2.129"), Ip("198.51.100.1"), Ip("2001:db8::1"),
                                      Ip("203.0.113.1"), IbAddress{*Gid::Parse("fe80::1")}}) {
    for (const Conversation& conversation : ConversationsAt(own, 8)) {
      std::string& seed = seeds.emplace_back(Script(kZero));
      for (const Bytes& request : conversation) {
        // These two change nothing as they stand, and one altered byte makes them count.
        seed += Script(Step::kRequest, kZero, request, Step::kChange, kZero, Step::kWait, kZero);
      }
    }
  }
  return seeds;
}

const bool kRegistered = Register({"ucma", Form::kBinary, Run, Seeds});

}  // namespace
}  // namespace portcap::fuzz
