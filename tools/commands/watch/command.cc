#include "portcap/tools/commands/watch/command.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "portcap/addr/linux/live_host.h"
#include "portcap/addr/port_events.h"
#include "portcap/base/blocking_io.h"
#include "portcap/base/process/spawn.h"
#include "portcap/tools/commands/watch/report.h"
#include "portcap/tools/common/port_names.h"
#include "portcap/tools/common/words.h"

namespace portcap::cli {
namespace {

using Goal = WatchCommand::Goal;

constexpr std::size_t kMaxReasons = 8;

// A port's name also selects the events of its whole device.
bool Concerns(const PortEvent& event, std::string_view name) {
  const Port port{
      .device = {.name = event.device}, .number = event.port.value_or(0), .netdevs = event.netdevs};
  return IsNamed(port, name) ||
         (!event.port && IsNamed(port, name.substr(0, name.find_first_of("/:"))));
}

// All of them, for an empty name.
std::vector<const Port*> PortsNamed(const Host& host, std::string_view name) {
  std::vector<const Port*> ports;
  for (const Port& port : host.table.ports) {
    if (name.empty() || IsNamed(port, name)) ports.push_back(&port);
  }
  return ports;
}

// What stands between the host and the goal. A name is active once any of its ports is up.
std::vector<std::string> Obstacles(const Host& host, std::vector<std::string> names, Goal goal) {
  if (names.empty()) names.emplace_back();
  std::vector<std::string> obstacles;
  for (const std::string& name : names) {
    std::vector<std::string> up;
    std::vector<std::string> down;
    for (const Port* port : PortsNamed(host, name)) {
      const std::optional<std::string> why = WhyNotUp(*port, host);
      (why ? down : up).push_back(port->Name() + ": " + why.value_or("it is active"));
    }
    if (goal == Goal::kActive && !up.empty()) continue;
    if (goal == Goal::kActive && down.empty()) {
      obstacles.push_back(name.empty() ? "there is no RDMA port"
                                       : name + ": there is no such port");
    }
    std::ranges::copy(goal == Goal::kActive ? down : up, std::back_inserter(obstacles));
  }
  return obstacles;
}

// Returns whether it succeeded, and notes why if not.
bool Execute(const std::string& script, const EventReport& report, bool json,
             const Deadline& deadline) {
  const Result<pid_t> pid = Spawn({.argv = {"/bin/sh", "-c", script},
                                   .environment = report.Variables(),
                                   .input = std::nullopt,
                                   .output = json ? STDERR_FILENO : STDOUT_FILENO});
  if (!pid) {
    NoteError(pid.error());
    return false;
  }
  const std::string subject = fmt::format("portcap: the command for {} of {}",
                                          NameOf(report.event.type), report.event.Name());
  const Fd ended(static_cast<int>(syscall(SYS_pidfd_open, *pid, 0)));
  if (ended && !WaitReadable({ended.get()}, deadline).value_or(std::nullopt)) {
    kill(*pid, SIGTERM);
    Note(subject + " still ran at the time-out, and was sent SIGTERM");
    return false;
  }
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(*pid, &status, 0));
  if (WIFSIGNALED(status)) {
    Note(fmt::format("{} died of signal {}", subject, WTERMSIG(status)));
  } else if (WEXITSTATUS(status) != 0) {
    Note(fmt::format("{} ended with status {}", subject, WEXITSTATUS(status)));
  }
  return status == 0;
}

class Watch {
 public:
  Watch(const WatchCommand& command, bool json, PortEvents events, const Deadline& deadline)
      : command_(command), json_(json), events_(std::move(events)), deadline_(deadline) {}

  Result<Exit> Run() {
    if (command_.until == Goal::kDown) PORTCAP_TRY(CheckNamesExist());
    if (Done()) return Exit::kDone;
    Greet();
    // It wakes at any change, since a netdev may come to a port that is up without an event.
    while (!deadline_.Passed()) {
      PORTCAP_TRY(WaitReadable({events_.fd()}, deadline_));
      PORTCAP_TRY(ShowEvents());
      if (Done()) return Verdict();
    }
    if (command_.until) {
      const bool active = command_.until == Goal::kActive;
      return TimedOut(fmt::format("not {}", active ? "active" : "down"),
                      ": " + Some(Obstacles(host(), command_.names, *command_.until), kMaxReasons));
    }
    if (command_.count)
      return TimedOut(fmt::format("{} of {} events", shown_, *command_.count), "");
    return Verdict();
  }

 private:
  const Host& host() const { return *events_.host(); }

  // A mistyped name must not pass for a port that is down.
  Result<void> CheckNamesExist() const {
    for (const std::string& name : command_.names) {
      if (!PortsNamed(host(), name).empty()) continue;
      return Error{.code = ErrorCode::kNoRdmaPort,
                   .cause = fmt::format("\"{}\" names no port, so none can go down", name),
                   .remedy = "check the name with: portcap ports"};
    }
    if (!host().table.ports.empty()) return {};
    return Error{.code = ErrorCode::kNoRdmaPort,
                 .cause = "there is no RDMA port, so none can go down",
                 .remedy = "look for the cause with: portcap doctor"};
  }

  // A command that fails does not end the watch, but it decides the status.
  Exit Verdict() const { return command_failed_ ? Exit::kNo : Exit::kDone; }

  bool Done() const {
    return command_.until ? Obstacles(host(), command_.names, *command_.until).empty()
                          : shown_ == command_.count;
  }

  // Its last line tells a script that no event will be missed from here on.
  void Greet() const {
    for (const std::string& name : command_.names) {
      if (PortsNamed(host(), name).empty()) Note(fmt::format("\"{}\" names no port yet", name));
    }
    const auto count = std::ranges::count_if(host().table.ports, [&](const Port& port) {
      return Selects([&](const std::string& name) { return IsNamed(port, name); });
    });
    Note(fmt::format("watching {}", Counted(static_cast<std::size_t>(count), "port")));
  }

  bool Selects(const std::function<bool(const std::string&)>& matches) const {
    return command_.names.empty() || std::ranges::any_of(command_.names, matches);
  }

  Result<void> ShowEvents() {
    while (shown_ != command_.count) {
      const Result<PortEvent> event = events_.Next(Duration::zero());
      if (!event && event.error().code == ErrorCode::kTimedOut) break;
      if (!event) return event.error();
      if (!Selects([&](const std::string& name) { return Concerns(*event, name); })) continue;
      const EventReport report(*event, host());
      PORTCAP_TRY(json_
                      ? PrintJson([&](Json& json) { report.Describe(json); }, JsonLayout::kOneLine)
                      : Print(report.Line()));
      ++shown_;
      if (!command_.exec) continue;
      if (!Execute(*command_.exec, report, json_, deadline_)) command_failed_ = true;
      if (deadline_.Passed()) break;
    }
    return {};
  }

  Error TimedOut(std::string_view outcome, std::string_view detail) const {
    return {
        .code = ErrorCode::kTimedOut,
        .cause = fmt::format("{} after {}{}", outcome, FormatDuration(command_.timeout), detail),
        .remedy = "raise --timeout, or look for the cause with: portcap doctor"};
  }

  const WatchCommand& command_;
  const bool json_;
  PortEvents events_;
  const Deadline deadline_;
  std::uint64_t shown_ = 0;
  bool command_failed_ = false;
};

Result<Exit> RunWatch(const WatchCommand& command, bool json) {
  // What an unset variable gives, which must not come to mean every port.
  if (std::ranges::any_of(command.names,
                          [](const std::string& name) { return Trim(name).empty(); })) {
    return Error{.code = ErrorCode::kInvalidArgument,
                 .cause = "a name is empty",
                 .remedy = "name a device, a port or a netdev; or none, to watch them all"};
  }
  const Deadline deadline(command.timeout);
  PortEvents events =
      PORTCAP_TRY(PortEvents::Open(LiveHostSource(command.verbs), {.types = command.types}));
  return Watch(command, json, std::move(events), deadline).Run();
}

}  // namespace

// In a stream of JSON lines, a failure too is one line.
Result<Exit> Run(const WatchCommand& command, bool json) {
  Result<Exit> exit = RunWatch(command, json);
  if (exit || !json || exit.error().code == ErrorCode::kInvalidArgument) return exit;
  PORTCAP_TRY(
      PrintJson([&](Json& line) { line.Derived("error", exit.error()); }, JsonLayout::kOneLine));
  return Exit::kNo;
}

}  // namespace portcap::cli
