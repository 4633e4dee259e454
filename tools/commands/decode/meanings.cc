#include "portcap/tools/commands/decode/meanings.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/tools/commands/decode/rows.h"

namespace portcap::decode {
namespace {

std::vector<Transport> Transports(rows::Where where) {
  std::vector<Transport> transports;
  for (const auto& [transport, name] : NamesOf(Transport{})) {
    if ((where >> static_cast<unsigned>(transport) & 1) != 0) transports.push_back(transport);
  }
  return transports;
}

std::vector<Meaning> Gather() {
  std::vector<Meaning> meanings;
  const auto add = [&](const rows::Row& row) {
    meanings.push_back(
        {row.subject, row.status, row.code, row.text, {}, row.next, Transports(row.where)});
    for (const rows::CauseRow& cause : row.causes) {
      if (cause.text != nullptr)
        meanings.back().causes.push_back({cause.text, Transports(cause.where)});
    }
  };
  for (const auto table : {rows::Events(), rows::Completions(), rows::Calls(), rows::CallTopics(),
                           rows::AsyncEvents(), rows::EfaCompletions()}) {
    for (const rows::Row& row : table) add(row);
  }
  for (const auto table :
       {rows::KernelMessages(), rows::LibraryMessages(), rows::VagueMessages()}) {
    for (const rows::Message& message : table) add(message.row);
  }
  return meanings;
}

const std::vector<Meaning>& KnownMeanings() {
  static const std::vector<Meaning> meanings = Gather();
  return meanings;
}

bool HoldsOn(const std::vector<Transport>& only, std::optional<Transport> transport) {
  return !transport || only.empty() || std::ranges::count(only, *transport) > 0;
}

const Meaning* FindRow(std::string_view subject, std::optional<int> status) {
  const auto found = std::ranges::find_if(KnownMeanings(), [&](const Meaning& row) {
    return row.subject == subject && row.status == status;
  });
  return found == KnownMeanings().end() ? nullptr : &*found;
}

// Without a status, each known one is a candidate.
void AddCandidates(Meaning& meaning) {
  for (const Meaning& row : KnownMeanings()) {
    if (row.subject != meaning.subject || !row.status) continue;
    const std::string name = NameOfStatus(row.subject, *row.status);
    meaning.causes.push_back(
        {fmt::format("if {}: {}", *row.status < 0 ? name : fmt::format("status {}", *row.status),
                     row.text),
         row.only});
  }
}

}  // namespace

Meaning Explain(const LogMatch& match, std::optional<Transport> transport) {
  const std::string_view topic = match.topic.empty() ? match.subject : match.topic;
  const Meaning* row = FindRow(topic, match.status);
  Meaning meaning = row != nullptr ? *row : *FindRow(topic, std::nullopt);
  if (!match.status && topic != kAsyncEvent) AddCandidates(meaning);
  meaning.subject = match.subject;
  meaning.status = match.status;
  if (!transport) transport = match.transport;
  if (match.link_local && transport != Transport::kInfiniBand) {
    meaning.causes.insert(
        meaning.causes.begin(),
        {"the line shows a link-local GID (fe80::), which is not routed", {Transport::kRoce}});
  }
  if (HoldsOn(meaning.only, transport)) {
    std::erase_if(meaning.causes,
                  [&](const Cause& cause) { return !HoldsOn(cause.only, transport); });
  } else {
    meaning.text += fmt::format(" (but {} does not give this status)", NameOf(*transport));
  }
  return meaning;
}

std::vector<std::string_view> SubjectsWith(int status) {
  std::vector<std::string_view> subjects;
  for (const Meaning& row : KnownMeanings()) {
    if (row.status == status) subjects.push_back(row.subject);
  }
  return subjects;
}

}  // namespace portcap::decode
