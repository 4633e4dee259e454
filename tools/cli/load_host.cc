#include "portcap/tools/cli/load_host.h"

#include <fmt/core.h>
#include <iconv.h>
#include <unistd.h>

#include <cerrno>

#include "portcap/addr/host_source.h"
#include "portcap/addr/simulated.h"
#include "portcap/addr/snapshot.h"
#include "portcap/base/environment.h"
#include "portcap/base/file.h"
#include "portcap/capabilities/verbs_probe.h"
#include "portcap/fabric/file/file.h"
#include "portcap/tools/cli/snapshot_stream.h"

namespace portcap::cli {
namespace {

constexpr const char* kStandardInput = "standard input";

// A snapshot takes about 330 bytes a route, and the Internet has over a million.
constexpr std::size_t kLargestInput = std::size_t{512} << 20;

// A last character that is cut short is dropped, so that the reader can say what else is missing.
std::optional<std::string> FromUtf16(std::string bytes) {
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  if (reinterpret_cast<std::intptr_t>(converter) == -1) return std::nullopt;
  std::string text(bytes.size() / 2 * 3, '\0');
  char* from = bytes.data();
  char* to = text.data();
  std::size_t left = bytes.size();
  std::size_t room = text.size();
  const bool converted = iconv(converter, &from, &left, &to, &room) != SIZE_MAX || errno == EINVAL;
  iconv_close(converter);
  text.resize(text.size() - room);
  return converted ? std::optional(std::move(text)) : std::nullopt;
}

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
  Result<std::string> text = name == "-" ? ReadAll(STDIN_FILENO, kStandardInput, kLargestInput)
                                         : ReadFile(name, kLargestInput);
  if (text) return text;
  Error error = text.error();
  error.code = ErrorCode::kInvalidFile;
  return error;
}

Result<std::string> ReadText(const std::string& name) {
  constexpr std::string_view kUtf8Mark = "\xef\xbb\xbf";
  std::string bytes = PORTCAP_TRY(ReadInput(name));
  if (bytes.starts_with(kUtf8Mark)) bytes.erase(0, kUtf8Mark.size());
  if (!bytes.starts_with("\xff\xfe") && !bytes.starts_with("\xfe\xff")) return bytes;
  if (std::optional<std::string> text = FromUtf16(std::move(bytes))) return *std::move(text);
  return Error{.code = ErrorCode::kInvalidFile,
               .cause = InputName(name) + ": the file starts as UTF-16, but cannot be read as that",
               .remedy = "save it as UTF-8"};
}

std::string InputName(const std::string& name) { return name == "-" ? kStandardInput : name; }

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
  const Duration timeout = arguments.device_timeout.value_or(kDeviceTimeout);
  if (arguments.sysroot) return ReadSysroot(*arguments.sysroot, timeout);
  return *PORTCAP_TRY(LiveHostSource(MakeSoleVerbsProbe, timeout)->Current());
}

bool IsThisKernel(const HostArguments& arguments) {
  return !arguments.fabric && !arguments.snapshot && !arguments.sysroot &&
         Variable(kSimVariable).empty();
}

}  // namespace portcap::cli
