#include "portcap/tools/cli/options.h"

#include "portcap/tools/cli/words.h"
#include "portcap/tools/decode/command.h"

namespace portcap::cli {

void AddOptions(CLI::App& app, DecodeCommand& command) {
  app.add_option("TEXT", command.words, "A code, log lines or a file (standard input)")
      ->type_name("");
  // A status such as -ENODEV looks like an option.
  app.allow_extras()->parse_complete_callback([&] {
    for (const std::string& extra : app.remaining()) {
      if (extra != "--" && !extra.starts_with("-E")) throw CLI::ExtrasError({extra});
      command.words.push_back(extra);
    }
  });
  const auto parse = [](const std::string& text) {
    return FromName<decode::Transport>(Lower(text) == "ib" ? "infiniband" : Lower(text));
  };
  AddParsed(app, "--transport", "NAME", command.transport, parse, "infiniband, roce or iwarp",
            "Give only the causes for infiniband, roce or iwarp");
}

}  // namespace portcap::cli
