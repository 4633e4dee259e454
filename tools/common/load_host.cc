#include "portcap/tools/common/load_host.h"

#include <fmt/core.h>

#include "portcap/addr/linux/live_host.h"
#include "portcap/addr/linux/read_system.h"
#include "portcap/addr/simulated.h"
#include "portcap/addr/snapshot.h"
#include "portcap/base/environment.h"
#include "portcap/fabric/file/file.h"
#include "portcap/tools/common/input.h"
#include "portcap/tools/common/snapshot_stream.h"

namespace portcap::cli {

Result<fabric::Description> LoadFabricFile(const std::string& file) {
  if (file != "-") return fabric::LoadFabric(file);
  return fabric::ParseFabric(PORTCAP_TRY(ReadInput(file)), InputName(file));
}

Result<const Host*> ChooseHost(const fabric::Description& description,
                               const std::optional<std::string>& name) {
  if (name) return &PORTCAP_TRY(fabric::HostNamed(description, *name))->host;

  const std::string variable = GetEnv(kHostVariable);
  if (variable.empty()) return &description.hosts.front().host;
  const Result<const fabric::HostDescription*> found = fabric::HostNamed(description, variable);
  if (found) return &(*found)->host;
  Error error = found.error();
  error.cause += ", which PORTCAP_HOST asks for";
  return error;
}

Result<std::string> ReadSnapshotText(const std::string& name) {
  const std::string text = PORTCAP_TRY(ReadText(name));
  std::vector<SnapshotText> found = PORTCAP_TRY(SplitSnapshots(text, InputName(name))).snapshots;
  if (found.size() == 1) return std::move(found.front().json);
  return Error{
      .code = ErrorCode::kInvalidFile,
      .cause = fmt::format("{}: it holds {} snapshots, and this command reads one", InputName(name),
                           found.size()),
      .remedy = "give it to `portcap compare`, or keep one host's lines, as with: grep '^node7:'"};
}

Result<Host> LoadHost(const HostArguments& arguments) {
  if (arguments.fabric) {
    const fabric::Description description = PORTCAP_TRY(LoadFabricFile(*arguments.fabric));
    return *PORTCAP_TRY(ChooseHost(description, arguments.fabric_host));
  }
  if (arguments.snapshot) {
    const std::string& name = *arguments.snapshot;
    return ReadSnapshot(PORTCAP_TRY(ReadSnapshotText(name)), InputName(name));
  }
  const Duration timeout = arguments.device_timeout;
  if (arguments.sysroot) return ReadSysroot(*arguments.sysroot, timeout);
  return *PORTCAP_TRY(LiveHostSource(arguments.verbs, timeout)->Current());
}

bool IsThisKernel(const HostArguments& arguments) {
  return !arguments.fabric && !arguments.snapshot && !arguments.sysroot &&
         GetEnv(kSimVariable).empty();
}

}  // namespace portcap::cli
