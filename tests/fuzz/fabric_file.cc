// A fabric file, and the fabric that it describes.

#include "portcap/base/file.h"
#include "portcap/base/printable.h"
#include "portcap/base/testing.h"
#include "portcap/fabric/fabric.h"
#include "portcap/fabric/file/file.h"
#include "portcap/tests/fuzz/hosts.h"
#include "portcap/tests/fuzz/target.h"

namespace portcap::fuzz {
namespace {

using namespace fabric;

constexpr std::string_view kSamplePath = "snapshot_v1.json";

// In a folder that holds host.json and nothing else.
const std::string& FileName() {
  static const TemporaryDirectory folder = Must(TemporaryDirectory::Create());
  static const std::string name = [] {
    Must(ReplaceFile(folder.path() / "host.json", Sample("tests/compatibility/snapshot_v1.json")));
    return folder.path() / "fabric.toml";
  }();
  return name;
}

// A file names its snapshots, and a path from outside the folder could be a pipe or a terminal.
bool MayLeaveFolder(std::string_view text) {
  const auto has = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  return has("snapshot") && (has("..") || has("\"/") || has("'/"));
}

void Run(std::string_view text) {
  if (MayLeaveFolder(text)) return;
  const Result<Description> description = ParseFabric(text, FileName());
  if (!Succeeded(description)) {
    const std::string& cause = description.error().cause;
    Require(cause.starts_with(FileName() + ":"), "an error names the file and the line");
    Require(Printable(cause) == cause, "an error can be printed");
    return;
  }
  CheckWrittenBack(description->hosts.front().host);
  CheckResolves(description->hosts.front().host);

  // What the reader takes, the fabric takes.
  Fabric started = Must(Fabric::Start(*description, Fabric::Pace::kStepped));
  started.Settle();
  Require(started.TakeCensus() == Census{}, "the changes leave nothing behind");
}

std::vector<std::string> Seeds() {
  std::string every_key = Sample("tests/compatibility/fabric_v1.toml");
  // Its first host alone, which is quicker to read.
  std::string described = every_key.substr(0, every_key.find("[[host]]\nname = \"captured\""));
  described.replace(described.find("\"captured\""), 10, "\"node1.example\"");
  every_key.replace(every_key.find(kSamplePath), kSamplePath.size(), "host.json");
  return {Sample("fabric/file/builtin.toml"), every_key, described,
          "format = 1\n[[host]]\nname = 'a'\nport = [{ name = 'r/1', protocol = 'roce' }]\n"
          "[[change]]\nat = '1s'\nhost = 'a'\naction = 'remove_device'\ntarget = 'r'\n"};
}

const bool kRegistered = Register({"fabric_file", Form::kText, Run, Seeds});

}  // namespace
}  // namespace portcap::fuzz
