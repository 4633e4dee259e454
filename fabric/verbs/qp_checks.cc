#include "portcap/fabric/verbs/qp_checks.h"

#include <fmt/core.h>

#include <algorithm>

#include "portcap/fabric/verbs/qp.h"

namespace portcap::fabric::verbs {
namespace {

constexpr std::string_view kUnmapped =
    "the memory was unmapped after it was registered, so a card would use the old pages";

// A card has the whole of any other request once it is posted.
bool ReadsMemoryLater(const SendWqe& work) {
  return !work.IsLocal() && !work.inline_data && work.length > 0;
}

}  // namespace

Checker& QpChecks::checker() const { return qp_.adapter.engine.checker(); }

// Others may lose a message anyway, so programs rightly tear them down with work in their queues.
bool QpChecks::IsReliable() const { return qp_.type != IBV_QPT_UD && qp_.type != IBV_QPT_UC; }

// QPs that share their receives serve one exchange.
std::optional<std::uint64_t>& QpChecks::last_message() {
  return qp_.srq ? qp_.srq->last_message : last_message_;
}

void QpChecks::Report(Check check, const std::string& request, std::string_view mistake) const {
  checker().Report(check, fmt::format("QP {} of {}, {}: {}", qp_.name.number,
                                      qp_.adapter.identity.name, request, mistake));
}

bool QpChecks::OnPost(SendWqe& work) const {
  if (!ReadsMemoryLater(work)) return false;
  const KeyTable& keys = qp_.adapter.keys;
  const bool follows_keys = IsReliable() && checker().Makes(Check::kEarlyDeregistration);
  work.had_valid_keys = follows_keys && keys.Allows(*qp_.pd, work.sges, kLocalRead);
  const bool follows_qp = IsReliable() && checker().Makes(Check::kEarlyDestroy);
  if (!work.Fetches() && (checker().Makes(Check::kBufferReuse) || (follows_qp && !work.Writes()))) {
    const auto source = keys.Open(*qp_.pd, work.sges, kLocalRead, 0, work.length);
    if (source) work.digest = checker().Digest(*source);
  }
  return work.digest || follows_keys || follows_qp;
}

void QpChecks::CheckSource(SendWqe& work) {
  if (!work.digest) return;
  const transport::SourceDigest posted = *std::exchange(work.digest, std::nullopt);
  if (!work.Writes()) last_message() = posted.hash;
  const auto source = qp_.adapter.keys.Open(*qp_.pd, work.sges, kLocalRead, 0, work.length);
  if (source && checker().HasChanged(*source, posted)) {
    Report(Check::kBufferReuse, Describe(work),
           "the program changed the buffer before it was sent");
  }
}

bool QpChecks::CheckDestroy(const Fifo<SendWqe>& held) {
  if (!IsReliable() || !checker().Makes(Check::kEarlyDestroy)) return false;
  // A benchmark such as ibv_srq_pingpong sends one message over and over, and abandons the surplus.
  const auto lost = std::ranges::find_if(held, [this](const SendWqe& work) {
    const bool repeats = !work.Writes() && work.digest && work.digest->hash == last_message();
    return ReadsMemoryLater(work) && work.opcode != IBV_WR_RDMA_READ && !repeats;
  });
  if (lost == held.end()) return false;
  Report(Check::kEarlyDestroy, Describe(*lost),
         "the QP was destroyed before the request had started");
  return true;
}

void QpChecks::Explain(const SendWqe& work) {
  if (std::exchange(explained_, true)) return;
  Explain(Describe(work), work.sges, work.had_valid_keys, *qp_.pd);
}

void QpChecks::Explain(const Receive& receive, const Pd& pd) {
  if (std::exchange(explained_, true)) return;
  Explain(Describe(receive.id, "receive", receive.sges), receive.sges,
          receive.had_valid_keys && IsReliable(), pd);
}

void QpChecks::Explain(const std::string& request, const Sges& sges, bool had_valid_keys,
                       const Pd& pd) {
  const KeyTable& keys = qp_.adapter.keys;
  const auto is_gone = [&](const ibv_sge& sge) { return sge.length > 0 && !keys.Has(sge.lkey); };
  if (had_valid_keys && std::ranges::any_of(sges, is_gone)) {
    Report(Check::kEarlyDeregistration, request,
           "its memory was deregistered while the request still needed it");
  } else if (std::ranges::any_of(sges, [&](const ibv_sge& sge) { return keys.IsStale(pd, sge); })) {
    Report(Check::kStaleRegistration, request, kUnmapped);
  }
}

void QpChecks::ExplainRemote(const ibv_sge& range, unsigned access, const Pd& pd) {
  if (!qp_.adapter.keys.IsStale(pd, range) || std::exchange(explained_, true)) return;
  const char* operation = access == IBV_ACCESS_REMOTE_WRITE ? "WRITE" : "READ";
  if (access == IBV_ACCESS_REMOTE_ATOMIC) operation = "atomic";
  Report(Check::kStaleRegistration,
         fmt::format("the peer's {} of {} bytes at {:#x}", operation, range.length, range.addr),
         kUnmapped);
}

}  // namespace portcap::fabric::verbs
