#include "portcap/tools/cli/load_host.h"

#include <unistd.h>

#include "portcap/addr/host_source.h"
#include "portcap/addr/snapshot.h"
#include "portcap/base/file.h"
#include "portcap/capabilities/verbs_probe.h"

namespace portcap::cli {

Result<std::string> ReadInput(const std::string& name) {
  // /dev/stdin cannot be opened when it is a socket, as under ssh, or another user's pipe.
  Result<std::string> text = name == "-" ? ReadAll(STDIN_FILENO, "standard input") : ReadFile(name);
  if (text) return text;
  Error error = text.error();
  error.code = ErrorCode::kInvalidFile;
  return error;
}

Result<Host> LoadHost(const HostArguments& arguments) {
  if (arguments.snapshot) {
    const std::string& name = *arguments.snapshot;
    return ReadSnapshot(PORTCAP_TRY(ReadInput(name)), name == "-" ? "standard input" : name);
  }
  const Duration timeout = arguments.device_timeout.value_or(kDeviceTimeout);
  if (arguments.sysroot) return ReadSysroot(*arguments.sysroot, timeout);
  return *PORTCAP_TRY(LiveHostSource(MakeVerbsProbe, timeout)->Current());
}

}  // namespace portcap::cli
