#include <infiniband/verbs.h>

#include "portcap/tools/commands/decode/matchers.h"

namespace portcap::decode {
namespace {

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
    {"receiver not ready retry exceeded", IBV_WC_RNR_RETRY_EXC_ERR},
    {"rnr retry exceeded", IBV_WC_RNR_RETRY_EXC_ERR},
    {"local length error", IBV_WC_LOC_LEN_ERR},
    {"local length on", IBV_WC_LOC_LEN_ERR},
    {"local qp operation", IBV_WC_LOC_QP_OP_ERR},
    {"local protection", IBV_WC_LOC_PROT_ERR},
    {"work request flushed", IBV_WC_WR_FLUSH_ERR},
    {"wr flushed", IBV_WC_WR_FLUSH_ERR},
    {"memory management operation error", IBV_WC_MW_BIND_ERR},
    {"retry exceeded error", IBV_WC_RETRY_EXC_ERR},
    {"work request flush", IBV_WC_WR_FLUSH_ERR},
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

// libfabric's words for EFA's own statuses. The number beside them could be any provider's.
constexpr std::pair<std::string_view, int> kEfaPhrases[] = {
    {"unresponsive receiver connection previously established", 4124},
    {"reachable by efa device but handshake failed", 4126},
    {"unresponsive receiver", 13},
    {"unresponsive remote", 13},
    {"unreachable remote", 15},
    {"flushed during queue pair destroy", 1},
    {"local memory registration is invalid", 5},
    {"invalid local key lkey", 5},
    {"remote memory registration is invalid", 7},
    {"bad queue pair qp number", 9},
    {"invalid receiver queue pair number", 9},
    {"destination resource not ready", 10},
    {"no valid address handle at remote side", 14}};

std::optional<int> NamedStatus(const Tokens& line) {
  static const auto names = [] {
    std::vector<std::string> all;
    for (const std::string_view name : kCompletionNames) all.emplace_back(Tokens(name).text());
    return all;
  }();
  for (std::size_t status = 1; status < names.size(); ++status) {
    if (!line.Has(names[status])) continue;
    if (line.Has("wc " + names[status]) || line.text() == names[status]) {
      return static_cast<int>(status);
    }
  }
  for (const auto& [phrase, status] : kCompletionPhrases) {
    if (line.Has(phrase)) return status;
  }
  if (line.Has("bad response error") && (IsAboutRdma(line) || line.text() == "bad response error"))
    return IBV_WC_BAD_RESP_ERR;

  // The firmware's health reports have a "synd" too, with other meanings.
  const std::optional<int> given = line.Has("vend") ? line.NumberAfter({"synd"}) : std::nullopt;
  for (const auto& [syndrome, status] : kSyndromes) {
    if (given == syndrome) return status;
  }

  return std::nullopt;
}

std::optional<int> NumberedStatus(const Tokens& line) {
  const bool certain = line.HasAny({"wc status", "wc error", "wr id", "vendor err", "cq completion",
                                    "work completion", "got completion", "send cq", "polling cq"});
  const bool likely = line.HasAny({"completion", "cqe", "cq", "wc"}) &&
                      line.HasAny({"failed", "error", "bad"}) &&
                      (IsAboutRdma(line) || line.HasAny({"cq", "wc", "completion with error"}));
  if (!certain && !likely) return std::nullopt;
  std::optional<int> status =
      line.NumberAfter({"status", "status number", "completion with error", "wc error"});
  if (!status && line.Has("got completion")) status = line.NumberAfter({"with error"});
  // "Failed status general error (21)".
  for (const std::string_view lead : {"failed status", "failed with status"}) {
    if (!status && line.Has(lead)) status = line.After(lead)->FirstNumber();
  }
  if (!certain && status >= std::ssize(kCompletionNames)) return std::nullopt;
  return status > 0 ? status : std::nullopt;
}

}  // namespace

std::optional<LogMatch> FindEfaCompletion(const Tokens& line) {
  for (const auto& [phrase, status] : kEfaPhrases) {
    if (!line.Has(phrase)) continue;
    if (line.StartsWith(phrase) || IsAboutRdma(line) || line.HasAny({"error", "err"}))
      return LogMatch{kEfaCompletion, status};
  }
  return std::nullopt;
}

std::optional<LogMatch> FindCompletion(const Tokens& line) {
  std::optional<int> status = NamedStatus(line);
  if (!status) status = NumberedStatus(line);
  if (!status) return std::nullopt;
  return LogMatch{
      .subject = kCompletion,
      .status = status,
      .vendor_error = line.NumberAfter({"vendor err", "vendor error", "vend", "syndrom"})};
}

std::optional<LogMatch> ReadCompletion(const Tokens& line) {
  if (!line.StartsWith("completion") && !line.StartsWith("wc") && !line.StartsWith("cqe"))
    return std::nullopt;
  Tokens rest = *line.AfterFirstWord();
  for (const std::string_view filler : {"failed", "with", "error", "status"}) {
    if (rest.StartsWith(filler)) rest = *rest.After(filler);
  }
  const std::optional<int> status = rest.LeadingNumber();
  if (status <= 0 || !rest.AfterFirstWord()->text().empty()) return std::nullopt;
  return LogMatch{kCompletion, status};
}

std::string NameOfCompletion(int status) {
  if (status >= std::ssize(kCompletionNames)) return "";
  return "IBV_WC_" + std::string(kCompletionNames[status]);
}

}  // namespace portcap::decode
