#include "portcap/tools/cli/load_host.h"

#include <unistd.h>

#include "portcap/addr/host_source.h"
#include "portcap/addr/simulated.h"
#include "portcap/addr/snapshot.h"
#include "portcap/base/environment.h"
#include "portcap/base/file.h"
#include "portcap/capabilities/verbs_probe.h"
#include "portcap/fabric/file/file.h"

namespace portcap::cli {
namespace {

constexpr const char* kStandardInput = "standard input";

}  // namespace

Result<fabric::Description> LoadFabricFile(const std::string& file) {
  if (file != "-") return fabric::LoadFabric(file);
  return fabric::ParseFabric(PORTCAP_TRY(ReadInput(file)), kStandardInput);
}

Result<const Host*> ChooseHost(const fabric::Description& description,
                               const std::optional<std::string>& name) {
  if (name) return &PORTCAP_TRY(fabric::HostNamed(description, *name))->host;

  const std::string variable = Variable(kHostVariable);
  if (variable.empty()) return &description.hosts.front().host;
  const Result<const fabric::HostDescription*> found = fabric::HostNamed(description, variable);
  if (found) return &(*found)->host;
  Error error = found.error();
  error.cause += ", which PORTCAP_HOST asks for";
  return error;
}

Result<std::string> ReadInput(const std::string& name) {
  // /dev/stdin cannot be opened when it is a socket, as under ssh, or another user's pipe.
  Result<std::string> text = name == "-" ? ReadAll(STDIN_FILENO, kStandardInput) : ReadFile(name);
  if (text) return text;
  Error error = text.error();
  error.code = ErrorCode::kInvalidFile;
  return error;
}

Result<std::string> ReadSnapshotText(const std::string& name) { return ReadInput(name); }

Result<Host> LoadHost(const HostArguments& arguments) {
  if (arguments.fabric) {
    const fabric::Description description = PORTCAP_TRY(LoadFabricFile(*arguments.fabric));
    return *PORTCAP_TRY(ChooseHost(description, arguments.fabric_host));
  }
  if (arguments.snapshot) {
    const std::string& name = *arguments.snapshot;
    return ReadSnapshot(PORTCAP_TRY(ReadSnapshotText(name)), name == "-" ? kStandardInput : name);
  }
  const Duration timeout = arguments.device_timeout.value_or(kDeviceTimeout);
  if (arguments.sysroot) return ReadSysroot(*arguments.sysroot, timeout);
  return *PORTCAP_TRY(LiveHostSource(MakeVerbsProbe, timeout)->Current());
}

}  // namespace portcap::cli
