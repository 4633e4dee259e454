#include "portcap/tools/commands/matrix/shell.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "portcap/base/blocking_io.h"
#include "portcap/base/printable.h"
#include "portcap/tools/lab/terminal_relay.h"

namespace portcap::matrix {
namespace {

// The agent makes it a session's leader, so opening the terminal gives it job control. Setting the
// terminal again at the end waits for its output to drain.
constexpr const char* kScript = R"(
exec <>/dev/hvc0 >&0 2>&0
stty $1
echo "$2"
portcap() { "$PORTCAP" "$@"; }
export -f portcap
PS1='guest:\w\$ ' bash --norc -i
status=$?
stty onlcr
exit $status
)";

// Without a terminal, input is not typed and output is not for a screen.
std::string TerminalSettings() {
  winsize size{};
  if (isatty(STDIN_FILENO) == 0 || ioctl(STDIN_FILENO, TIOCGWINSZ, &size) != 0)
    return "-echo -opost";
  return fmt::format("rows {} cols {}", size.ws_row, size.ws_col);
}

}  // namespace

Result<int> RunShell(const Cell& cell, const lab::Kernel& kernel,
                     const lab::GuestOptions& options) {
  std::pair<Fd, Fd> terminal = PORTCAP_TRY(MakeSocketPair());
  const std::unique_ptr<Testbed> testbed =
      PORTCAP_TRY(GuestTestbed(kernel, cell.at.topology, options, std::move(terminal.second)));
  const Result<Nodes> nodes = testbed->Enter(cell);
  const auto with_console = [&](Error error) {
    (void)WriteAll(STDERR_FILENO, Printable(testbed->Console(), "\n"), "the console");
    return error;
  };
  if (!nodes) return with_console(nodes.error());

  const std::string port =
      cell.target.device.empty()
          ? "no RDMA device"
          : fmt::format("{}/{} at {}", cell.target.device, cell.target.port, cell.client_address);
  const std::string banner = fmt::format(
      "Linux {} with {}. Changes to files are thrown away; `exit` leaves.", kernel.release, port);
  lab::Request request{lab::Task::kRun,
                       {"bash", "-c", kScript, "bash", TerminalSettings(), banner},
                       nodes->client.variables,
                       kForever};
  if (isatty(STDIN_FILENO) == 0) request.environment["TERM"] = "dumb";
  const Result<lab::Response> response = [&] {
    const lab::TerminalRelay relay(std::move(terminal.first));
    return nodes->client.machine->Call(request);
  }();
  if (!response) return with_console(response.error());
  return response->status.value_or(1);
}

}  // namespace portcap::matrix
