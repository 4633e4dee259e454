#include <csignal>
#include <string>
#include <vector>

#include "portcap/base/descriptors.h"
#include "portcap/tools/cli/command_line.h"

int main(int argc, char** argv) try {
  using namespace portcap::cli;
  // A file that outgrows its limit is then an error that can be cleaned up after.
  std::signal(SIGXFSZ, SIG_IGN);
  portcap::ReserveStandardDescriptors();

  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const bool json = WantsJson(arguments);
  const auto command = ParseCommandLine(arguments);
  if (!command) return static_cast<int>(Fail(command.error(), json));
  const auto exit = std::visit([&](const auto& chosen) { return Run(chosen, json); }, *command);
  return static_cast<int>(exit ? *exit : Fail(exit.error(), json));
} catch (const std::exception& error) {
  // Only the standard library throws, when it runs out of memory or threads.
  portcap::cli::Note(std::string("portcap: cannot go on: ") + error.what());
  return static_cast<int>(portcap::cli::Exit::kNo);
}
