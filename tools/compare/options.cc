#include "portcap/tools/cli/options.h"

#include "portcap/tools/compare/command.h"

namespace portcap::cli {

void AddOptions(CLI::App& app, CompareCommand& command) {
  app.add_option("FILE", command.paths, "Snapshots, or directories of them; - is standard input")
      ->required()
      ->type_name("");
  CLI::Option* hosts =
      AddText(app, "--hosts", "LIST", command.hosts, "Name those of these that sent nothing");
  AddText(app, "--hosts-file", "FILE", command.hosts_file, "The same, from a file")
      ->excludes(hosts);
}

}  // namespace portcap::cli
