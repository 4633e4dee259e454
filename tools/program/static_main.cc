// The reading commands in one file that needs no library, for a node that has none.

#include <nss.h>

#include "portcap/tools/program/help.h"
#include "portcap/tools/program/program.h"

int main(int argc, char** argv) {
  using namespace portcap;
  // glibc has these two built in. Any other would be loaded from the node, and be another glibc's.
  __nss_configure_lookup("hosts", "files dns");

  const auto add_commands = [](cli::Parser& parser) {
    cli::AddReadingCommands(parser, nullptr, nullptr);
    cli::RefuseRunningCommands(parser);
  };
  return cli::Main({cli::kStaticProgramHelp, " (static, without libibverbs)", add_commands},
                   {argv, argv + argc});
}
