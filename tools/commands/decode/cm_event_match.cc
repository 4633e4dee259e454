#include <algorithm>

#include "portcap/base/text.h"
#include "portcap/cma/event_type.h"
#include "portcap/tools/commands/decode/matchers.h"
#include "portcap/tools/commands/decode/meanings.h"
#include "portcap/wire/ib/status.h"

namespace portcap::decode {
namespace {

// A log is full of these.
bool IsProgress(CmEventType type) {
  using enum CmEventType;
  constexpr CmEventType kProgress[] = {kAddrResolved,    kRouteResolved, kConnectRequest,
                                       kConnectResponse, kEstablished,   kMulticastJoin,
                                       kTimewaitExit,    kDisconnected};
  return std::ranges::count(kProgress, type) > 0;
}

std::optional<int> NamedReason(const Tokens& words) {
  for (const auto& [reason, name] : NamesOf(ib::RejectReason{})) {
    if (words.Has(Tokens(name).text())) return static_cast<int>(reason);
  }
  return std::nullopt;
}

// `rest` follows the event's name, after which some programs give the event's own number.
LogMatch EventMatch(CmEventType type, const Tokens& rest) {
  const std::optional<Tokens> stated = rest.After("status");
  std::optional<int> status = stated ? stated->FirstNumber() : std::nullopt;
  if (!status) status = rest.NumberAfter({"error", "err", "reason"});
  if (!status) status = rest.LeadingNumber();
  if (!status) status = rest.NamedErrno();
  if (!status && type == CmEventType::kRejected) status = NamedReason(rest);

  // A positive number is an errno without its sign, unless the CM has codes for this event.
  const int most_codes = type == CmEventType::kRejected      ? 63
                         : type == CmEventType::kUnreachable ? 5
                                                             : 0;
  if (status > most_codes) status = AsErrno(*status);
  return {NameOf(type), status};
}

const std::vector<std::pair<std::string, CmEventType>>& EventPhrases() {
  static const auto phrases = [] {
    std::vector<std::pair<std::string, CmEventType>> all{{"address error", CmEventType::kAddrError},
                                                         {"reject", CmEventType::kRejected}};
    for (const auto& [type, name] : NamesOf(CmEventType{}))
      all.emplace_back(Tokens(name).text(), type);
    return all;
  }();
  return phrases;
}

// Whether the words after an event give its status, or nothing.
bool IsOnlyStatus(const Tokens& rest) {
  if (rest.NamedErrno() || NamedReason(rest)) return true;
  return std::ranges::all_of(Split(rest.text(), ' '), [](std::string_view text) {
    const Tokens word(text);
    return word.LeadingNumber() ||
           word.HasAny({"status", "error", "err", "errno", "reason", "code", "with"});
  });
}

// `rest` opens with the event's number.
std::optional<LogMatch> NumberedEvent(const std::optional<Tokens>& rest) {
  const std::optional<int> number = rest ? rest->LeadingNumber() : std::nullopt;
  const std::optional<CmEventType> type = FromNumber<CmEventType>(number.value_or(-1));
  return type ? std::optional(EventMatch(*type, *rest->AfterFirstWord())) : std::nullopt;
}

// Most of the names are also plain English, so the line must show that it means the event.
bool MeansEvent(const Tokens& line, const std::string& phrase, const Tokens& rest,
                const LogMatch& match) {
  if (line.Has("cm event " + phrase)) return true;
  if (phrase == "addr error" && std::ranges::count(line.Names(), "addr_error") > 0) return true;
  if (line.Has("is " + phrase)) return false;
  const bool has_status = rest.NumberAfter({"status"}).has_value();
  if (line.Has("o2ib") && match.status) return true;
  if (!has_status && !line.Has("event " + phrase)) return false;
  if (IsAboutRdma(line)) return true;
  return match.status && std::ranges::count(SubjectsWith(*match.status), match.subject) > 0;
}

}  // namespace

// The reject's data holds NVMe's own code.
std::optional<LogMatch> FindNvmeReject(const Tokens& line) {
  if (!line.HasAny({"reject", "rejected"}) || !IsAboutRdma(line)) return std::nullopt;
  const std::optional<int> status = line.NumberAfter({"nvme status", "sts"});
  return status ? std::optional(LogMatch{kNvmeReject, status}) : std::nullopt;
}

std::optional<LogMatch> FindCmEvent(const Tokens& whole) {
  // "Expected A but received B".
  const std::optional<Tokens> instead = whole.After("but received");
  const Tokens& line = instead ? *instead : whole;
  const bool unwanted = instead || whole.Has("unexpected");
  for (const auto& [phrase, type] : EventPhrases()) {
    const std::optional<Tokens> rest = line.After(phrase);
    const bool cut_off = unwanted && type == CmEventType::kDisconnected;
    if (!rest || (IsProgress(type) && !cut_off)) continue;
    const LogMatch match = EventMatch(type, *rest);
    if (MeansEvent(line, phrase, *rest, match)) return match;
  }
  // perftest gives only the event's number.
  for (const std::string_view lead : {"cm event bl blka", "unexpected cm event"}) {
    if (const std::optional<LogMatch> match = NumberedEvent(line.After(lead))) return match;
  }
  return std::nullopt;
}

std::optional<LogMatch> ReadCmEvent(const Tokens& whole) {
  Tokens line = whole;
  for (const std::string_view lead : {"rdma", "cm", "event"}) {
    if (line.StartsWith(lead)) line = *line.After(lead);
  }
  if (whole.Has("event") && line.LeadingNumber() && IsOnlyStatus(line)) return NumberedEvent(line);
  for (const auto& [phrase, type] : EventPhrases()) {
    if (!line.StartsWith(phrase) || whole.StartsWith("rdma " + phrase)) continue;
    const Tokens rest = *line.After(phrase);
    const LogMatch match = EventMatch(type, rest);
    // rping's "connect error -1" is its own return value.
    if (IsOnlyStatus(rest) && match.status != -1) return match;
  }
  return std::nullopt;
}

}  // namespace portcap::decode
