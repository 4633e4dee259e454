#include "portcap/tools/lab/agent.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "portcap/addr/host_source.h"
#include "portcap/addr/linux/live_host.h"
#include "portcap/addr/resolve.h"
#include "portcap/base/file.h"
#include "portcap/base/process/interrupt.h"
#include "portcap/base/text.h"
#include "portcap/capabilities/linux/verbs_probe.h"
#include "portcap/tools/lab/agent_channel.h"

namespace portcap::lab {
namespace {

constexpr std::size_t kMaxOutputSize = std::size_t{256} << 10;
constexpr int kCannotRun = 127;

Result<Process> Start(const Request& request) {
  return Process::Start(
      {.argv = request.argv, .environment = request.environment, .capture_limit = kMaxOutputSize});
}

Response Finish(Process& process, Duration timeout) {
  const std::optional<int> status = process.Wait(Deadline(timeout));
  if (!status) {
    process.Signal(SIGTERM);  // A chance to write its last words.
    process.Wait(Deadline(std::chrono::seconds(1)));
  }
  return {status, process.output()};
}

Response Run(const Request& request) {
  Result<Process> process = Start(request);
  if (!process) return {kCannotRun, process.error().cause + "\n"};
  return Finish(*process, request.timeout);
}

// GIDs and port states follow the commands that cause them a moment later.
Response AwaitPort(const Request& request) {
  const std::unique_ptr<HostSource> source = LiveHostSource(MakeVerbsAccess);
  const IpAddress address = IpAddress::Parse(request.argv.at(1)).value_or(IpAddress{});
  const auto look = [&]() -> Result<int> {
    const Path path = PORTCAP_TRY(Resolve(*PORTCAP_TRY(source->Current()), address, address));
    if (path.port.Name() != request.argv[0]) return Error{.cause = "it is on " + path.port.Name()};
    if (!IsActive(path.port)) return Error{.cause = "the port is not active"};
    return path.gid->index;
  };
  Result<int> index = Error{};
  Eventually(Deadline(request.timeout), [&] { return static_cast<bool>(index = look()); });
  return index ? Response{0, std::to_string(*index)} : Response{std::nullopt, index.error().cause};
}

Result<Fd> OpenAgentPort() {
  const std::filesystem::path ports = "/sys/class/virtio-ports";
  Fd port;
  // The name arrives from the host some time after the driver loads.
  Eventually(Deadline(std::chrono::seconds(30)), [&] {
    for (const std::string& name : ListDirectory(ports).value_or({})) {
      if (Trim(ReadFile(ports / name / "name").value_or("")) != kAgentPortName) continue;
      port = Fd(open(("/dev/" + name).c_str(), O_RDWR | O_CLOEXEC));
    }
    return port || access(ports.c_str(), F_OK) != 0;
  });
  if (port) return port;
  return Error{.code = ErrorCode::kUnavailable,
               .cause = "this is not a guest of `portcap matrix`",
               .remedy = "see portcap matrix --help"};
}

}  // namespace

Agent::Agent(std::function<RdmaProbe()> make_probe, TrafficMeter meter)
    : make_probe_(std::move(make_probe)),
      meter_(std::move(meter)),
      kernel_log_(open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  lseek(kernel_log_.get(), 0, SEEK_END);
}

Result<Response> Agent::Call(const Request& request) {
  Response response;
  switch (request.task) {
    case Task::kRun:
      response = Run(request);
      break;
    case Task::kStartServer:
      response = StartServer(request);
      break;
    case Task::kEndServer:
      response = EndServer(request);
      break;
    case Task::kStopDaemon:
      response = StopDaemon(request);
      break;
    case Task::kActivity:
      response = {0, std::string(NameOf(meter_.Take(request.argv.at(0))))};
      break;
    case Task::kAwaitPort:
      response = AwaitPort(request);
      break;
    case Task::kKernelLog:
      response = ReadKernelLog();
      break;
    case Task::kStartSim:
      response = {kCannotRun, "this machine is no guest"};
      break;
  }
  if (Interrupted()) return InterruptedError();
  return response;
}

// Status 0 once it is ready, or has ended well.
Response Agent::StartServer(const Request& request) {
  server_.reset();
  watch_.emplace(make_probe_());
  Result<Process> process = Start(request);
  if (!process) return {kCannotRun, process.error().cause + "\n"};
  server_.emplace(*std::move(process));
  std::optional<int> status;
  Eventually(Deadline(request.timeout), [&] {
    status = server_->Wait(Deadline(std::chrono::milliseconds(40)));
    if (!status && watch_->IsReady(server_->id())) status = 0;
    return status.has_value();
  });
  return {status, ""};
}

Response Agent::EndServer(const Request& request) {
  Response response = server_ ? Finish(*server_, request.timeout) : Response{kCannotRun, ""};
  server_.reset();
  return response;
}

Response Agent::StopDaemon(const Request& request) {
  if (!server_) return {kCannotRun, ""};
  Eventually(Deadline(kGrace), [&] { return watch_->HasSettled(server_->id()); });
  const bool running = !server_->Wait(Deadline(Duration::zero()));
  if (running) TerminateDaemon(server_->id());
  Response response = EndServer(request);
  if (running && response.status && StoppedCleanly(*response.status)) response.status = 0;
  return response;
}

Response Agent::ReadKernelLog() const {
  if (!kernel_log_) return {1, ""};
  Response response{.status = 0};
  std::array<char, 8192> buffer;
  while (response.output.size() < kMaxOutputSize) {
    const ssize_t count = read(kernel_log_.get(), buffer.data(), buffer.size());
    if (count < 0 && errno == EPIPE) continue;  // Some records were overwritten.
    if (count <= 0) break;
    // A record is "level,sequence,time,flags;text\n", and perhaps lines of keys.
    std::string_view record(buffer.data(), static_cast<std::size_t>(count));
    record.remove_prefix(record.find(';') + 1);
    response.output += record.substr(0, record.find('\n') + 1);
  }
  return response;
}

Result<void> ServeHost(Machine& machine) {
  AgentChannel link(PORTCAP_TRY(OpenAgentPort()));
  PORTCAP_TRY(link.Send(Response{.status = 0}));  // Says that the guest is up.
  while (const Result<Request> request = link.ReceiveRequest(Deadline(kForever))) {
    PORTCAP_TRY(link.Send(PORTCAP_TRY(machine.Call(*request))));
  }
  return {};
}

}  // namespace portcap::lab
