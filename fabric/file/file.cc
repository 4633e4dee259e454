#include "portcap/fabric/file/file.h"

#include <fmt/core.h>

#include <array>
#include <limits>
#include <map>

#include "portcap/base/file.h"
#include "portcap/base/printable.h"
#include "portcap/fabric/file/builtin_text.h"
#include "portcap/fabric/file/cluster.h"
#include "portcap/fabric/file/read_host.h"
#include "portcap/fabric/file/toml.h"
#include "portcap/fabric/file/values.h"
#include "portcap/fabric/file/wiring.h"

namespace portcap::fabric {
namespace file {
namespace {

constexpr std::string_view kBuiltinName = "builtin";
constexpr std::int64_t kFormat = 1;
constexpr std::int64_t kMaxInteger = std::numeric_limits<std::int64_t>::max();
constexpr std::size_t kMaxFabricFileSize = std::size_t{16} << 20;
constexpr std::size_t kMaxChanges = 100'000;
constexpr std::size_t kMaxQuirks = 256;

// Before all else, since a newer format may have other keys.
Result<void> CheckFormat(const Node& root) {
  const Node* format = root.Find("format");
  if (format == nullptr) {
    return root.Refuse("this file does not say its format",
                       fmt::format("if it is a fabric file, start it with: format = {}", kFormat));
  }
  const Result<std::int64_t> number = AsIntegerIn(*format, 1, kMaxInteger);
  if (!number) return format->IsNot(fmt::format("format = {}", kFormat));
  if (*number <= kFormat) return {};
  return format->Refuse(
      fmt::format("this file has format {}, and this portcap reads up to {}", *number, kFormat),
      "use a newer portcap");
}

Result<cma::Quirks> ReadQuirks(const Node& root) {
  cma::Quirks quirks;
  for (const Node& name : PORTCAP_TRY(root.Items("quirks_off", kMaxQuirks))) {
    quirks.Set(PORTCAP_TRY(AsOneOf<cma::Quirk>()(name)), false);
  }
  return quirks;
}

Result<Change::Kind> AsAction(const Node& node) {
  using enum Change::Kind;
  constexpr std::array kKinds{kPortDown,      kPortUp,      kRemoveDevice,
                              kRestoreDevice, kSilenceHost, kResumeHost};
  constexpr std::string_view kNames[] = {"port_down",      "port_up",      "remove_device",
                                         "restore_device", "silence_host", "resume_host"};
  return kKinds.at(PORTCAP_TRY(AsKeywordIn(node, kNames)));
}

// Finds hosts by name, without a search for each change and each wire.
class HostIndex {
 public:
  explicit HostIndex(const Description& description) : description_(description) {
    for (const HostDescription& each : description.hosts) hosts_[*each.host.name] = &each.host;
  }

  Result<const Host*> Named(const Node& node) const {
    if (const auto found = hosts_.find(TextIn(node)); found != hosts_.end()) return found->second;
    const Error error = HostNamed(description_, TextIn(node)).error();
    return node.Refuse(error.cause, error.remedy);
  }

 private:
  const Description& description_;
  std::map<std::string_view, const Host*> hosts_;
};

// Wires are read before hosts.
Result<void> CheckSenders(const Node& root, std::size_t wires, const HostIndex& hosts) {
  for (const Node& wire : PORTCAP_TRY(root.Items("wire", wires))) {
    if (const Node* from = wire.Find("from")) PORTCAP_TRY(hosts.Named(*from));
  }
  return {};
}

Result<TimedChange> ReadChange(const Node& node, const HostIndex& hosts) {
  PORTCAP_TRY(node.Allow("a change", {"at", "host", "action", "target"}));
  const Duration at = PORTCAP_TRY(node.Need("at", AsTime));
  Change change{.kind = PORTCAP_TRY(node.Need("action", AsAction))};
  change.host = PORTCAP_TRY(node.Need("host", AsText));
  const Host* host = PORTCAP_TRY(hosts.Named(node.At("host")));
  if (change.kind == Change::Kind::kSilenceHost || change.kind == Change::Kind::kResumeHost) {
    PORTCAP_TRY(node.Allow("a change to a whole host", {"at", "host", "action"}));
    return TimedChange{at, std::move(change)};
  }

  const bool of_port =
      change.kind == Change::Kind::kPortDown || change.kind == Change::Kind::kPortUp;
  change.target = PORTCAP_TRY(node.Need("target", [&](const Node& target) {
    return (of_port ? AsPortOf : AsDeviceOf)(*host, target);
  }));
  return TimedChange{at, std::move(change)};
}

// In order of time, and then in the file's.
Result<std::vector<TimedChange>> ReadChanges(const Node& root, const HostIndex& hosts) {
  std::multimap<Duration, Change> by_time;
  for (const Node& node : PORTCAP_TRY(root.Items("change", kMaxChanges))) {
    TimedChange timed = PORTCAP_TRY(ReadChange(node, hosts));
    by_time.emplace(timed.at, std::move(timed.change));
  }
  std::vector<TimedChange> changes;
  changes.reserve(by_time.size());
  for (auto& [at, change] : by_time) changes.push_back({at, std::move(change)});
  return changes;
}

Result<Description> ReadFabric(const Node& root) {
  PORTCAP_TRY(CheckFormat(root));
  PORTCAP_TRY(root.Allow("a fabric", {"format", "seed", "quirks_off", "wire", "host", "change"}));
  Description description;
  PORTCAP_TRY(root.Read("seed", description.seed, AsInteger<std::uint64_t>(0, kMaxInteger)));
  const cma::Quirks quirks = PORTCAP_TRY(ReadQuirks(root));

  Wiring wiring = PORTCAP_TRY(Wiring::Read(root));
  description.hosts = PORTCAP_TRY(ReadHosts(root, wiring));
  description.wires = wiring.Wires();
  const HostIndex hosts(description);
  PORTCAP_TRY(CheckSenders(root, description.wires.size(), hosts));
  for (HostDescription& host : description.hosts) host.settings.quirks = quirks;

  description.changes = PORTCAP_TRY(ReadChanges(root, hosts));
  return description;
}

}  // namespace
}  // namespace file

Result<Description> ParseFabric(std::string_view text, std::string_view name) {
  if (text.size() > file::kMaxFabricFileSize) {
    return Error{.code = ErrorCode::kInvalidFile,
                 .cause = fmt::format("{} is larger than {} bytes", Printable(name),
                                      file::kMaxFabricFileSize),
                 .remedy = "check that it is the right file"};
  }
  return file::ReadFabric(PORTCAP_TRY(file::ParseToml(text, name)));
}

Result<Description> LoadFabric(std::string_view file_or_builtin) {
  if (file_or_builtin == file::kBuiltinName) return BuiltinFabric();
  if (file::NamesCluster(file_or_builtin)) {
    return ParseFabric(PORTCAP_TRY(file::ClusterText(file_or_builtin)), file_or_builtin);
  }
  const Result<std::string> text = ReadFile(file_or_builtin, file::kMaxFabricFileSize);
  if (text) return ParseFabric(*text, file_or_builtin);
  return Error{.code = ErrorCode::kInvalidFile,
               .cause = Printable(text.error().cause),
               .remedy = "name a fabric file, builtin, or a cluster such as roce:16x2",
               .os_error = text.error().os_error};
}

Description BuiltinFabric() { return *ParseFabric(kBuiltinText, file::kBuiltinName); }

Result<const HostDescription*> HostNamed(const Description& description, std::string_view name) {
  for (const HostDescription& described : description.hosts) {
    if (described.host.name == name) return &described;
  }
  std::vector<std::string> names;
  names.reserve(description.hosts.size());
  for (const HostDescription& described : description.hosts) names.push_back(*described.host.name);
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = "the fabric has no host named " + file::Quote(name),
               .remedy = "use " + file::ListOf(std::move(names), "or")};
}

}  // namespace portcap::fabric
