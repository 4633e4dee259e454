#include <fmt/core.h>

#include <algorithm>

#include "portcap/tools/commands/doctor/rules.h"
#include "portcap/tools/common/words.h"

namespace portcap::doctor {
namespace {

// The sentence without its names, addresses and numbers, all of which have digits.
std::string Wording(std::string_view text) {
  std::string wording;
  for (const std::string_view word : Split(text, ' ')) {
    wording += word.find_first_of("0123456789") == std::string_view::npos ? word : "#";
  }
  return wording;
}

// The text without the port's own names, which the reader can fill in.
std::string Anonymous(std::string text, const Port* port) {
  if (port == nullptr) return text;
  for (const std::string& name : {port->Name(), port->device.name, port->netdev.value_or("")}) {
    for (std::size_t at = 0; !name.empty() && (at = text.find(name, at)) != std::string::npos;) {
      text.erase(at, name.size());
    }
  }
  return text;
}

// Nothing is lost: whatever `repeat` says that `first` does not becomes evidence.
void Absorb(const PortTable& table, const Finding& first, const Finding& repeat, Finding& merged) {
  const Port* first_port = FindPort(table, *first.port);
  const Port* port = FindPort(table, *repeat.port);
  const auto is_new = [&](const std::string& text, const std::string& said) {
    return Anonymous(text, port) != Anonymous(said, first_port);
  };
  const auto add = [&](const std::string& text) {
    merged.evidence.push_back(
        text.find(*repeat.port) != std::string::npos ? text : *repeat.port + ": " + text);
  };
  merged.other_ports.push_back(*repeat.port);
  if (is_new(repeat.cause, first.cause)) add(repeat.cause);
  for (const std::string& line : repeat.evidence) {
    if (std::ranges::all_of(first.evidence,
                            [&](const std::string& said) { return is_new(line, said); }))
      add(line);
  }
  if (is_new(repeat.advice, first.advice)) add(repeat.advice);
  if (repeat.command != first.command) merged.command += " && " + repeat.command;
}

}  // namespace

std::vector<Finding> MergeRepeats(const PortTable& table, const std::vector<Finding>& findings) {
  constexpr std::size_t kNames = 16;
  std::vector<Finding> merged;
  std::map<std::string, std::pair<const Finding*, std::size_t>> firsts;
  for (const Finding& finding : findings) {
    // Two values for one variable cannot both be exported.
    const bool exports = finding.command.starts_with("export ");
    const std::string key = fmt::format(
        "{} {} {} {} {}", NameOf(finding.id), NameOf(finding.severity), Wording(finding.cause),
        Wording(finding.advice), exports ? finding.command : Wording(finding.command));
    const auto found = finding.port ? firsts.find(key) : firsts.end();
    if (found != firsts.end() &&
        std::ranges::count(merged[found->second.second].Ports(), *finding.port) == 0) {
      Absorb(table, *found->second.first, finding, merged[found->second.second]);
      continue;
    }
    if (finding.port) firsts.try_emplace(key, &finding, merged.size());
    merged.push_back(finding);
  }
  for (Finding& finding : merged) {
    if (!finding.other_ports.empty())
      finding.cause += "; likewise " + cli::Some(finding.other_ports, kNames);
  }
  return merged;
}

}  // namespace portcap::doctor
