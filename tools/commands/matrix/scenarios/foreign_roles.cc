// An iWARP client that has the wrong port number, and reaches an ordinary TCP service.

#include <netinet/in.h>
#include <sys/socket.h>

#include <cerrno>
#include <thread>

#include "portcap/capabilities/drivers.h"
#include "portcap/tools/commands/matrix/scenarios/call.h"
#include "portcap/tools/commands/matrix/scenarios/roles.h"

namespace portcap::matrix {
namespace {

// Greets whoever has spoken. To siw, the greeting is an MPA reply with too much private data.
class ForeignService {
 public:
  ~ForeignService() { shutdown(listener_.get(), SHUT_RDWR); }

  Result<void> Start(const Endpoint& local) {
    const sockaddr_storage name = local.ToSockaddr();
    listener_ = Fd(socket(name.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!listener_ ||
        bind(listener_.get(), reinterpret_cast<const sockaddr*>(&name), sizeof name) != 0 ||
        listen(listener_.get(), 1) != 0) {
      return SystemError("listen on TCP", errno);
    }
    thread_ = std::jthread([this] { Serve(); });
    return {};
  }

 private:
  void Serve() const {
    constexpr std::string_view kGreeting = "HTTP/1.1 400 Bad Request\r\n\r\n";
    std::vector<Fd> callers;  // Kept open, so that no reset overtakes the greeting.
    while (Fd caller{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)}) {
      char first = 0;
      if (recv(caller.get(), &first, 1, 0) == 1)
        send(caller.get(), kGreeting.data(), kGreeting.size(), MSG_NOSIGNAL);
      callers.push_back(std::move(caller));
    }
  }

  Fd listener_;
  std::jthread thread_;
};

}  // namespace

Result<void> PingForeignService(const ScenarioContext& context) {
  ForeignService service;
  PORTCAP_TRY(service.Start(context.server));
  const ProcessResult ping =
      PORTCAP_TRY(RunProcess({{"/proc/self/exe", "ping", context.server.ToString()}}, kTimeout));
  PORTCAP_TRY(ExpectEqual("ping's exit status", ping.status, 1));
  if (!TraitsOf(context.port.device).crashes_on_foreign_reply) return {};
  return Expect(ping.output.find("not iWARP") != std::string::npos,
                "ping names the cause, but it said: " + ping.output);
}

Result<void> CallForeignService(const ScenarioContext& context) {
  ForeignService service;
  PORTCAP_TRY(service.Start(context.server));
  ScenarioContext unguarded = context;
  unguarded.environment.probe_iwarp_peers = false;
  const Result<Call, ConnectError> call = Call::Dial(unguarded);
  return Expect(!call && call.error().code != ErrorCode::kTimedOut, "the attempt fails at once");
}

}  // namespace portcap::matrix
