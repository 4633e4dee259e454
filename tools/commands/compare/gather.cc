#include "portcap/tools/commands/compare/gather.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "portcap/addr/snapshot.h"
#include "portcap/base/file.h"
#include "portcap/base/text.h"
#include "portcap/tools/commands/compare/changes.h"
#include "portcap/tools/common/input.h"
#include "portcap/tools/common/snapshot_stream.h"
#include "portcap/tools/common/words.h"

namespace portcap::compare {
namespace {

namespace fs = std::filesystem;

struct Found {
  NamedSnapshot member;
  std::string origin;
};

Result<std::vector<std::string>> FilesAt(const std::string& path, std::vector<std::string>& notes) {
  std::error_code unreadable;
  if (path == "-" || !fs::is_directory(path, unreadable)) return std::vector{path};
  std::vector<std::string> files;
  for (const std::string& name : PORTCAP_TRY(ListDirectory(path))) {
    if (name.starts_with('.')) continue;
    const fs::path file = fs::path(path) / name;
    if (fs::is_directory(file, unreadable) || fs::is_other(file, unreadable)) {
      notes.push_back(fmt::format("skipped {}, which is not a file", file.native()));
    } else {
      files.push_back(file);
    }
  }
  if (!files.empty()) return files;
  return Error{.cause = path + " holds no files",
               .remedy = "fill it with `portcap snapshot -o DIR/HOST.json`, on each host"};
}

// `stem` is the file's name, if the snapshot has the file to itself.
NamedSnapshot MakeMember(HostFacts subject, std::string label, const std::string& stem,
                         const std::string& origin) {
  // kubectl's label is pod/NAME/CONTAINER.
  if (label.starts_with("pod/")) label = label.substr(4, label.find('/', 4) - 4);
  NamedSnapshot member{std::move(subject)};
  for (const std::string& alias : {member.host.name.value_or(""), label, stem}) {
    if (!alias.empty()) member.aliases.push_back(alias);
  }
  member.name = member.aliases.empty() ? origin : member.aliases.front();
  return member;
}

Result<cli::SnapshotStream> ReadStream(const std::string& file) {
  return cli::SplitSnapshots(PORTCAP_TRY(cli::ReadText(file)), cli::InputName(file));
}

std::string WithoutDigits(std::string label) {
  std::erase_if(label, [](char c) { return c >= '0' && c <= '9'; });
  return label;
}

// A launcher labels its own messages too, as in "srun: job 7 queued". So a label is taken for a
// host's only if it differs from a snapshot's label in nothing but digits.
void NoteStrays(const cli::SnapshotStream& stream, Gathered& gathered) {
  std::set<std::string> patterns;
  for (const cli::SnapshotText& snapshot : stream.snapshots) {
    if (!snapshot.label.empty()) patterns.insert(WithoutDigits(snapshot.label));
  }
  for (const auto& [label, first_line] : stream.strays) {
    gathered.notes.push_back(fmt::format("ignored {}: {}", label, first_line));
    if (patterns.contains(WithoutDigits(label))) gathered.silent.push_back(label);
  }
}

void ReadMembers(const std::string& file, std::vector<Found>& found, Gathered& gathered) {
  const Result<cli::SnapshotStream> read = ReadStream(file);
  if (!read) return gathered.failures.push_back(read.error());
  const cli::SnapshotStream& stream = *read;
  NoteStrays(stream, gathered);
  const fs::path path(file);
  const bool alone = file != "-" && stream.snapshots.size() == 1;
  const std::string stem = path.extension() == ".json" ? path.stem() : path.filename();
  for (const auto& [label, origin, json] : stream.snapshots) {
    std::optional<doctor::Facts> facts;
    const auto read_facts = [&](Json& document) { document.Field("facts", facts); };
    if (Result<Host> host = ReadSnapshot(json, origin, read_facts)) {
      HostFacts subject{*std::move(host), std::move(facts).value_or(doctor::Facts{})};
      found.push_back({MakeMember(std::move(subject), label, alone ? stem : "", origin), origin});
    } else {
      gathered.failures.push_back(host.error());
    }
  }
}

// As when srun starts several tasks on each node.
std::size_t DropCopies(std::vector<Found>& found) {
  std::vector<Found> kept;
  std::map<std::string, std::size_t> firsts;
  for (Found& each : found) {
    const auto [first, added] = firsts.try_emplace(each.member.name, kept.size());
    if (added || !Changes(kept[first->second].member, each.member).empty()) {
      kept.push_back(std::move(each));
    } else {
      std::ranges::move(each.member.aliases,
                        std::back_inserter(kept[first->second].member.aliases));
    }
  }
  const std::size_t copies = found.size() - kept.size();
  found = std::move(kept);
  return copies;
}

}  // namespace

Gathered Gather(std::span<const std::string> paths) {
  Gathered gathered;
  std::vector<Found> found;
  for (const std::string& path : paths) {
    if (const Result<std::vector<std::string>> files = FilesAt(path, gathered.notes)) {
      for (const std::string& file : *files) ReadMembers(file, found, gathered);
    } else {
      gathered.failures.push_back(files.error());
    }
  }
  for (Error& failure : gathered.failures) failure.code = ErrorCode::kInvalidFile;
  // Of two, a copy is an answer: nothing has changed.
  if (const std::size_t copies = found.size() > 2 ? DropCopies(found) : 0; copies > 0) {
    gathered.notes.push_back("left out " + cli::Counted(copies, "exact duplicate"));
  }

  std::map<std::string, int> uses;
  for (const Found& each : found) ++uses[each.member.name];
  for (auto& [member, origin] : found) {
    if (uses[member.name] > 1) member.name += fmt::format(" ({})", origin);
    gathered.members.push_back(std::move(member));
  }
  return gathered;
}

bool AreOneHost(const Host& a, const Host& b) {
  // Unconfigured hosts share a name such as "localhost", but not their cards.
  std::set<Guid> cards;
  for (const Port& port : a.table.ports) {
    if (port.device.node_guid) cards.insert(*port.device.node_guid);
  }
  const bool shares_card = std::ranges::any_of(b.table.ports, [&](const Port& port) {
    return port.device.node_guid && cards.contains(*port.device.node_guid);
  });
  return a.name == b.name && (shares_card || cards.empty() || b.table.ports.empty());
}

}  // namespace portcap::compare
