#include "portcap/capabilities/linux/verbs_probe.h"
#include "portcap/tools/program/help.h"
#include "portcap/tools/program/program.h"

int main(int argc, char** argv) {
  using namespace portcap;
  const auto add_commands = [](cli::Parser& parser) {
    cli::AddReadingCommands(parser, MakeSoleVerbsAccess, MakeVerbsAccess);
    cli::AddRunningCommands(parser);
  };
  return cli::Main({cli::kProgramHelp, "", add_commands}, {argv, argv + argc});
}
