#include "portcap/tools/program/program.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <set>

#include "portcap/base/descriptors.h"
#include "portcap/base/printable.h"
#include "portcap/base/text.h"
#include "portcap/tools/common/load_host.h"
#include "portcap/tools/program/help.h"
#include "portcap/tools/program/parser.h"

namespace portcap::cli {
namespace {

using Words = Parser::Words;

// What follows `sim exec HOST` is the user's own command, with or without "--".
void MarkWrappedCommand(Words& arguments) {
  constexpr std::size_t kCommandAt = 3;
  if (arguments.size() > kCommandAt && arguments[0] == "sim" && arguments[1] == "exec" &&
      !arguments[2].starts_with('-') && arguments[kCommandAt] != "--") {
    arguments.insert(arguments.begin() + kCommandAt, "--");
  }
}

// Works on a command line that does not parse, too.
bool WantsJson(const Words& arguments) {
  const auto end = std::ranges::find(arguments, "--");
  return std::find(arguments.begin(), end, "--json") != end;
}

// Those that a shell takes as they are. It opens no device, and waits little for one that hangs.
Words PortNames() {
  const Host host = LoadHost({.device_timeout = std::chrono::milliseconds(500)}).value_or({});
  std::set<std::string> names;
  for (const Port& port : host.table.ports) {
    names.insert({port.device.name, port.Name()});
    names.insert(port.netdevs.begin(), port.netdevs.end());
  }
  std::erase_if(names, [](const std::string& name) { return ShellQuote(name) != name; });
  return {names.begin(), names.end()};
}

Result<Exit> RunCommand(Parser& parser, bool json) {
  const Result<Parser::Action> action = parser.Parse();
  Result<Exit> exit = action ? (*action)(json) : action.error();
  // `eval "$(portcap env ...)"` drops our status, and takes that of what we print.
  if (!exit && !json && parser.command_name() == "env") (void)Print("false\n");
  return exit;
}

Result<Exit> Run(const Program& program, const Words& arguments, bool json) {
  // These two serve tools/install and the completion scripts. Help does not show them.
  const bool man_page = arguments == Words{"--man-page"};
  const bool complete = !arguments.empty() && arguments.front() == "--complete";

  const std::string version = std::string(kVersion) + program.edition;
  Parser parser(program.help, version,
                man_page || complete ? std::nullopt : std::optional(arguments));
  program.add_commands(parser);
  if (man_page) {
    PORTCAP_TRY(Print(ManPage(parser.Describe(), version)));
  } else if (complete) {
    for (const std::string& offer :
         Complete(parser.Describe(), std::span(arguments).subspan(1), PortNames)) {
      PORTCAP_TRY(Print(Printable(offer) + "\n"));
    }
  } else {
    return RunCommand(parser, json);
  }
  return Exit::kDone;
}

}  // namespace

void RefuseRunningCommands(Parser& parser) {
  for (const char* name : {"ping", "demo", "sim", "matrix"}) {
    parser.Refuse(name, {.code = ErrorCode::kInvalidArgument,
                         .cause = std::string("this portcap only reads, and has no ") + name,
                         .remedy = "use the whole program, from its package or tools/install"});
  }
}

int Main(const Program& program, std::span<char*> argv) try {
  // A file that outgrows its limit is then an error that can be cleaned up after.
  std::signal(SIGXFSZ, SIG_IGN);
  ReserveStandardDescriptors();
  // Unwinding would abort, since freeing a JSON tree allocates.
  std::set_new_handler([] {
    std::fputs("portcap: cannot go on: out of memory\n", stderr);
    std::_Exit(static_cast<int>(Exit::kNo));
  });

  Words arguments(argv.begin() + 1, argv.end());
  MarkWrappedCommand(arguments);
  const bool json = WantsJson(arguments);
  const Result<Exit> exit = Run(program, arguments, json);
  return static_cast<int>(exit ? *exit : Fail(exit.error(), json));
} catch (const std::exception& error) {
  // Only the standard library throws, when it runs out of threads.
  Note(std::string("portcap: cannot go on: ") + error.what());
  return static_cast<int>(Exit::kNo);
}

}  // namespace portcap::cli
