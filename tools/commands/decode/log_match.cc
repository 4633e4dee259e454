#include "portcap/tools/commands/decode/log_match.h"

#include <climits>
#include <cstring>

#include "portcap/cma/event_type.h"
#include "portcap/tools/commands/decode/matchers.h"
#include "portcap/tools/commands/decode/meanings.h"
#include "portcap/wire/ib/status.h"

namespace portcap::decode {
namespace {

using ib::RejectReason;

constexpr std::string_view kRejected = NameOf(CmEventType::kRejected);

// "12", "status -110", "ENODEV" or "invalid service ID".
std::vector<LogMatch> ReadBareCode(const Tokens& whole) {
  const bool introduced = whole.StartsWith("status") || whole.StartsWith("error");
  const Tokens line = introduced ? *whole.AfterFirstWord() : whole;
  for (const auto& [reason, name] : NamesOf(RejectReason{})) {
    const bool distinctive = name.find('_') != std::string_view::npos;
    if (distinctive && line.text() == Tokens(name).text())
      return {{kRejected, static_cast<int>(reason)}};
  }
  if (line.text().find(' ') != std::string_view::npos) return {};
  const std::optional<int> status = line.LeadingNumber() ? line.LeadingNumber() : line.NamedErrno();
  if (!status) return {};
  std::vector<LogMatch> matches;
  if (*status >= 0) {
    for (const std::string_view subject : {kCompletion, kRejected}) {
      if (!NameOfStatus(subject, *status).empty()) matches.push_back({subject, status});
    }
  }
  if (!matches.empty()) return matches;
  for (const std::string_view subject : SubjectsWith(AsErrno(*status))) {
    matches.push_back({subject, AsErrno(*status)});
  }
  return matches;
}

std::optional<Transport> FindTransport(std::string_view line) {
  const auto has = [&](std::string_view mark) { return line.find(mark) != std::string_view::npos; };
  if (has("/RoCE") || has("::ffff:")) return Transport::kRoce;
  // UCX's "mlx5_0:1/IB". NCCL's "NET/IB" is also for RoCE.
  if (has(":1/IB") || has(":2/IB")) return Transport::kInfiniBand;
  return std::nullopt;
}

}  // namespace

std::optional<LogMatch> FindLogMatch(std::string_view line) {
  const Tokens words(line);
  if (IsHarmless(words)) return std::nullopt;
  // Messages come first, as some quote the name of a call that was never made.
  for (const auto find : {FindMessage, FindNvmeReject, FindAsyncEvent, FindEfaCompletion,
                          FindCmEvent, FindCompletion, FindCall, FindVagueMessage}) {
    std::optional<LogMatch> match = find(words);
    if (!match) continue;
    match->transport = FindTransport(line);
    match->link_local = words.HasAny({"localgid fe80", "local gid fe80"});
    return match;
  }
  return std::nullopt;
}

std::vector<LogMatch> ReadCode(std::string_view text) {
  if (const std::optional<LogMatch> match = FindLogMatch(text)) return {*match};
  const Tokens words(text);
  for (const auto read : {ReadCmEvent, ReadAsyncEvent, ReadCompletion, ReadCall}) {
    if (const std::optional<LogMatch> match = read(words)) return {*match};
  }
  return ReadBareCode(words);
}

std::string NameOfStatus(std::string_view subject, int status) {
  if (status < 0) {
    const char* name = status == INT_MIN ? nullptr : strerrorname_np(-status);
    return name != nullptr ? name : "";
  }
  if (subject == kCompletion) return NameOfCompletion(status);
  if (subject == kAsyncEvent) return NameOfAsyncEvent(status);
  const std::optional<RejectReason> reason = FromNumber<RejectReason>(status);
  return subject == kRejected && reason ? std::string(NameOf(*reason)) : "";
}

}  // namespace portcap::decode
