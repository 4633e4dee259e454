#include "portcap/tools/cli/options.h"

#include "portcap/tools/doctor/command.h"

namespace portcap::cli {

void AddOptions(CLI::App& app, DoctorCommand& command) {
  constexpr std::uint32_t kLargestPid = 1 << 22;
  CLI::Option* destination =
      AddText(app, "DEST", "", command.destination, "Also check the path to this address or name");
  AddText(app, "--from", "SRC", command.source, "The address to bind to")->needs(destination);
  AddCount(app, "--expect-ports", command.expected_ports, 0, 1 << 16,
           "Fewer active ports are an error");
  CLI::Option* pid = AddCount(app, "--pid", command.pid, 1, kLargestPid,
                              "Judge by this process's variables, limits and namespace")
                         ->type_name("PID");
  CLI::Option* sample = AddDuration(app, "--sample", command.sample,
                                    "Report the error counters that rise in this time");
  const auto file = [](const std::string& text) {
    return text.empty() || text == "-" ? std::nullopt : std::optional(text);
  };
  AddParsed(app, "--save", "FILE", command.save, file, "a file's name",
            "Also write all that was read, as a snapshot");
  AddHostOptions(app, command.host);
  pid->excludes("--sysroot", "--snapshot", "--fabric");
  sample->excludes("--snapshot", "--fabric");
}

}  // namespace portcap::cli
