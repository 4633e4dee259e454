#include "portcap/tools/commands/decode/log_match.h"

#include <infiniband/verbs.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "portcap/base/text.h"
#include "portcap/cma/event_type.h"
#include "portcap/tools/commands/decode/meanings.h"
#include "portcap/tools/commands/decode/tokens.h"
#include "portcap/wire/ib/status.h"

namespace portcap::decode {
namespace {

using ib::RejectReason;

// By number, after "IBV_WC_".
constexpr std::string_view kCompletionNames[] = {"SUCCESS",
                                                 "LOC_LEN_ERR",
                                                 "LOC_QP_OP_ERR",
                                                 "LOC_EEC_OP_ERR",
                                                 "LOC_PROT_ERR",
                                                 "WR_FLUSH_ERR",
                                                 "MW_BIND_ERR",
                                                 "BAD_RESP_ERR",
                                                 "LOC_ACCESS_ERR",
                                                 "REM_INV_REQ_ERR",
                                                 "REM_ACCESS_ERR",
                                                 "REM_OP_ERR",
                                                 "RETRY_EXC_ERR",
                                                 "RNR_RETRY_EXC_ERR",
                                                 "LOC_RDD_VIOL_ERR",
                                                 "REM_INV_RD_REQ_ERR",
                                                 "REM_ABORT_ERR",
                                                 "INV_EECN_ERR",
                                                 "INV_EEC_STATE_ERR",
                                                 "FATAL_ERR",
                                                 "RESP_TIMEOUT_ERR",
                                                 "GENERAL_ERR",
                                                 "TM_ERR",
                                                 "TM_RNDV_INCOMPLETE"};
static_assert(std::size(kCompletionNames) == IBV_WC_TM_RNDV_INCOMPLETE + 1);

// How libibverbs, the kernel and UCX put them, where the words could be about nothing else.
constexpr std::pair<std::string_view, int> kCompletionPhrases[] = {
    {"local length error", IBV_WC_LOC_LEN_ERR},
    {"local length on", IBV_WC_LOC_LEN_ERR},
    {"local qp operation", IBV_WC_LOC_QP_OP_ERR},
    {"local protection", IBV_WC_LOC_PROT_ERR},
    {"work request flushed", IBV_WC_WR_FLUSH_ERR},
    {"wr flushed", IBV_WC_WR_FLUSH_ERR},
    {"memory management operation error", IBV_WC_MW_BIND_ERR},
    {"bad response error", IBV_WC_BAD_RESP_ERR},
    {"local access error", IBV_WC_LOC_ACCESS_ERR},
    {"remote invalid request", IBV_WC_REM_INV_REQ_ERR},
    {"remote access error", IBV_WC_REM_ACCESS_ERR},
    {"remote operation error", IBV_WC_REM_OP_ERR},
    {"transport retry counter exceeded", IBV_WC_RETRY_EXC_ERR},
    {"transport retry count exceeded", IBV_WC_RETRY_EXC_ERR},
    {"rnr retry counter exceeded", IBV_WC_RNR_RETRY_EXC_ERR},
    {"no ready retry count exceeded", IBV_WC_RNR_RETRY_EXC_ERR},
};

// mlx5's syndromes, which UCX prints in place of a status.
constexpr std::pair<int, int> kSyndromes[] = {
    {0x01, IBV_WC_LOC_LEN_ERR},    {0x02, IBV_WC_LOC_QP_OP_ERR},   {0x04, IBV_WC_LOC_PROT_ERR},
    {0x05, IBV_WC_WR_FLUSH_ERR},   {0x06, IBV_WC_MW_BIND_ERR},     {0x10, IBV_WC_BAD_RESP_ERR},
    {0x11, IBV_WC_LOC_ACCESS_ERR}, {0x12, IBV_WC_REM_INV_REQ_ERR}, {0x13, IBV_WC_REM_ACCESS_ERR},
    {0x14, IBV_WC_REM_OP_ERR},     {0x15, IBV_WC_RETRY_EXC_ERR},   {0x16, IBV_WC_RNR_RETRY_EXC_ERR},
    {0x22, IBV_WC_REM_ABORT_ERR}};

// From the words that report a call's failure, to the call.
constexpr std::pair<std::string_view, std::string_view> kCalls[] = {
    {"modify qp", "ibv_modify_qp"},
    {"ibv create ah", "ibv_modify_qp"},
    {"reg mr", "ibv_reg_mr"},
    {"register mr", "ibv_reg_mr"},
    {"allocate mr", "ibv_reg_mr"},
    {"create cq", "ibv_create_cq"},
    {"create qp", "ibv_create_qp"},
    {"rdma resolve addr", "rdma_resolve_addr"},
    {"rdma resolve route", "rdma_resolve_route"},
    {"rdma bind addr", "rdma_bind_addr"},
    {"bind address failed", "rdma_bind_addr"},
    {"rdma connect", "rdma_connect"},
    {"failure connecting", "rdma_connect"},
    {"rdma accept", "rdma_accept"},
    {"rdma create event channel", "rdma_create_event_channel"},
    {"create rdma cm event channel", "rdma_create_event_channel"},
    {"ibv get device list", "ibv_get_device_list"},
    {"get ib devices list", "ibv_get_device_list"},
    {"fi getinfo", "fi_getinfo"},
    {"gid attrs", "reading gid_attrs"},
};

// These are failures as they stand.
constexpr std::pair<std::string_view, std::string_view> kComplaints[] = {
    {"no ib devices found", "ibv_get_device_list"},
    {"net ib no device found", "ibv_get_device_list"},
    {"no userspace device specific driver found", "ibv_get_device_list"},
    {"rlimit memlock is", "ibv_reg_mr"},
};

constexpr std::string_view kRejected = NameOf(CmEventType::kRejected);

// A log is full of these.
bool IsProgress(CmEventType type) {
  using enum CmEventType;
  constexpr CmEventType kProgress[] = {kAddrResolved,    kRouteResolved, kConnectRequest,
                                       kConnectResponse, kEstablished,   kMulticastJoin,
                                       kTimewaitExit};
  return std::ranges::count(kProgress, type) > 0;
}

int AsErrno(int number) { return number > 0 ? -number : number; }

std::optional<int> NamedReason(const Tokens& words) {
  for (const auto& [reason, name] : NamesOf(RejectReason{})) {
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

std::optional<LogMatch> FindEvent(const Tokens& whole) {
  // "Expected A but received B".
  const Tokens line = whole.After("but received").value_or(whole);
  static const auto phrases = [] {
    std::vector<std::pair<std::string, CmEventType>> all{{"address error", CmEventType::kAddrError},
                                                         {"reject", CmEventType::kRejected}};
    for (const auto& [type, name] : NamesOf(CmEventType{}))
      all.emplace_back(Tokens(name).text(), type);
    return all;
  }();
  for (const auto& [phrase, type] : phrases) {
    const std::optional<Tokens> rest = line.After(phrase);
    if (!rest) continue;
    const LogMatch match = EventMatch(type, *rest);
    const bool opens = line.StartsWith(phrase) || line.StartsWith("rdma cm event " + phrase);
    // rping's "connect error -1" is its own return value.
    const bool typed = opens && (match.status ? match.status != -1 : rest->text().empty());
    // Most of the names are also plain English.
    const bool marked = line.Has("event " + phrase) || phrase == "addr error" ||
                        rest->NumberAfter({"status"}).has_value();
    if (typed || (marked && !IsProgress(type))) return match;
  }
  // perftest gives only the event's number.
  for (const std::string_view lead : {"cm event bl blka", "unexpected cm event", "event"}) {
    if (lead == "event" && !line.StartsWith(lead)) continue;
    const std::optional<Tokens> rest = line.After(lead);
    const std::optional<int> number = rest ? rest->LeadingNumber() : std::nullopt;
    if (const std::optional<CmEventType> type = FromNumber<CmEventType>(number.value_or(-1))) {
      return EventMatch(*type, *rest->AfterFirstWord());
    }
  }
  return std::nullopt;
}

std::optional<int> CompletionStatus(const Tokens& line) {
  static const auto names = [] {
    std::vector<std::string> all;
    for (const std::string_view name : kCompletionNames) all.emplace_back(Tokens(name).text());
    return all;
  }();
  const std::optional<Tokens> named = line.After("wc");
  for (std::size_t status = 1; status < names.size(); ++status) {
    if (named ? named->StartsWith(names[status]) : line.text() == names[status]) {
      return static_cast<int>(status);
    }
  }
  for (const auto& [phrase, status] : kCompletionPhrases) {
    if (line.Has(phrase)) return status;
  }
  const std::optional<int> given = line.NumberAfter({"synd"});
  for (const auto& [syndrome, status] : kSyndromes) {
    if (given == syndrome) return status;
  }
  if (!line.HasAny({"completion", "wc", "cqe", "wr id", "vendor err"})) return std::nullopt;
  std::optional<int> status = line.NumberAfter({"status", "with error", "completion", "wc"});
  // "Failed status general error (21)".
  for (const std::string_view lead : {"failed status", "failed with status"}) {
    if (!status && line.Has(lead)) status = line.After(lead)->FirstNumber();
  }
  return status > 0 ? status : std::nullopt;
}

std::optional<LogMatch> FindCompletion(const Tokens& line) {
  const std::optional<int> status = CompletionStatus(line);
  if (!status) return std::nullopt;
  return LogMatch{
      .subject = kCompletion,
      .status = status,
      .vendor_error = line.NumberAfter({"vendor err", "vendor error", "vend", "syndrom"})};
}

// The reject's data holds NVMe's own code.
std::optional<LogMatch> FindNvmeReject(const Tokens& line) {
  if (!line.HasAny({"reject", "rejected"})) return std::nullopt;
  const std::optional<int> status = line.NumberAfter({"nvme status", "sts"});
  return status ? std::optional(LogMatch{kNvmeReject, status}) : std::nullopt;
}

std::optional<LogMatch> FindCall(const Tokens& line) {
  for (const auto& [phrase, call] : kComplaints) {
    if (line.Has(phrase)) return LogMatch{call};
  }
  for (const auto& [phrase, call] : kCalls) {
    const std::optional<Tokens> rest = line.After(phrase);
    if (!rest) continue;
    std::optional<int> status = rest->NamedErrno();
    if (!status)
      status = rest->NumberAfter({"errno", "error", "err", "ret", "failed with", "failed"});
    if (!status && rest->LeadingNumber().value_or(0) < 0) status = rest->LeadingNumber();
    if (status == 0) continue;
    const bool failed = line.HasAny({"failed", "failure", "couldn t", "cannot", "unable"});
    if (!status && !failed && line.text() != Tokens(call).text()) continue;
    // -1 says only that errno was set.
    return LogMatch{call, status && status != -1 ? std::optional(AsErrno(*status)) : std::nullopt};
  }
  return std::nullopt;
}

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
  for (const auto find : {FindNvmeReject, FindEvent, FindCompletion, FindCall}) {
    std::optional<LogMatch> match = find(words);
    if (!match) continue;
    match->transport = FindTransport(line);
    match->link_local = words.HasAny({"localgid fe80", "local gid fe80"});
    return match;
  }
  return std::nullopt;
}

std::vector<LogMatch> ReadCode(std::string_view text) {
  const std::optional<LogMatch> match = FindLogMatch(text);
  return match ? std::vector{*match} : ReadBareCode(Tokens(text));
}

std::string NameOfStatus(std::string_view subject, int status) {
  if (status < 0) {
    const char* name = status == INT_MIN ? nullptr : strerrorname_np(-status);
    return name != nullptr ? name : "";
  }
  if (subject == kCompletion && status < std::ssize(kCompletionNames)) {
    return "IBV_WC_" + std::string(kCompletionNames[status]);
  }
  const std::optional<RejectReason> reason = FromNumber<RejectReason>(status);
  return subject == kRejected && reason ? std::string(NameOf(*reason)) : "";
}

}  // namespace portcap::decode
