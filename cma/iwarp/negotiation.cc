#include "portcap/cma/iwarp/negotiation.h"

#include <algorithm>
#include <cerrno>

namespace portcap::iwarp {
namespace {

// A write asks least of its receiver, and a send most: it uses up a posted receive.
std::optional<FpduKind> BestOfBoth(RtrKinds a, RtrKinds b) {
  if (a.write && b.write) return FpduKind::kEmptyWrite;
  if (a.read && b.read) return FpduKind::kEmptyRead;
  if (a.send && b.send) return FpduKind::kEmptySend;
  return std::nullopt;
}

int UnlessLeftOpen(int depth, int own) { return depth == kNotNegotiated ? own : depth; }

}  // namespace

RtrKinds OnlyRtr(std::optional<FpduKind> kind) {
  return {.send = kind == FpduKind::kEmptySend,
          .write = kind == FpduKind::kEmptyWrite,
          .read = kind == FpduKind::kEmptyRead};
}

Frame MakeRequest(const Settings& settings, ReadDepths wanted, ByteView private_data) {
  Frame request{.kind = Frame::Kind::kRequest,
                .revision = settings.revision,
                .crc = settings.crc,
                .private_data = {private_data.begin(), private_data.end()}};
  if (settings.revision < kLatestRevision) return request;

  if (settings.peer_to_peer) wanted.outgoing = std::max(wanted.outgoing, 1);  // For an empty read.
  request.enhancement = {.depths = wanted,
                         .peer_to_peer = settings.peer_to_peer,
                         .rtr_kinds = settings.peer_to_peer ? settings.rtr_kinds : RtrKinds{}};
  return request;
}

std::variant<Terms, Objection> JudgeReply(const Frame& request, ReadDepths wanted,
                                          const Frame& reply) {
  if (reply.kind != Frame::Kind::kReply) return Objection{EINVAL, TerminateCode::kBadFrame};
  if (reply.reject) return Objection{ECONNRESET};
  if (reply.markers || (request.crc && !reply.crc)) return Objection{ECONNREFUSED};

  Terms terms{.depths = wanted, .crc = reply.crc};
  if (!request.enhancement) return terms;
  if (!reply.enhancement) return Objection{ECONNRESET};

  const ReadDepths peer = reply.enhancement->depths;
  terms.depths = {
      .outgoing = std::min(UnlessLeftOpen(peer.incoming, wanted.outgoing), kMaxReadDepth),
      .incoming = UnlessLeftOpen(peer.outgoing, wanted.incoming)};
  if (!WithinLimit(terms.depths)) return Objection{EINVAL, TerminateCode::kInsufficientIrd};

  if (request.enhancement->peer_to_peer) {
    terms.rtr = BestOfBoth(request.enhancement->rtr_kinds, reply.enhancement->rtr_kinds);
    if (!terms.rtr) return Objection{EINVAL, TerminateCode::kNoMatchingRtr};
  }
  return terms;
}

ReadDepths MatchingDepths(const Frame& request) {
  if (!request.enhancement) return {};
  const ReadDepths peer = request.enhancement->depths;
  return {.outgoing = std::min(peer.incoming, kMaxReadDepth),
          .incoming = std::min(peer.outgoing, kMaxReadDepth)};
}

Terms Grant(const Settings& settings, const Frame& request, ReadDepths wanted) {
  Terms terms{.depths = wanted, .crc = request.crc || settings.crc};
  if (!request.enhancement) return terms;

  const ReadDepths matching = MatchingDepths(request);
  terms.depths = {.outgoing = std::min(wanted.outgoing, matching.outgoing),
                  .incoming = std::max(wanted.incoming, matching.incoming)};
  if (request.enhancement->peer_to_peer) {
    // With no kind in common the reply names one of ours, and the connector decides.
    const RtrKinds own = settings.rtr_kinds;
    terms.rtr = BestOfBoth(own, request.enhancement->rtr_kinds);
    if (!terms.rtr) terms.rtr = BestOfBoth(own, own);
  }
  return terms;
}

Frame MakeReply(const Frame& request, const Terms& terms, ByteView private_data) {
  Frame reply{.kind = Frame::Kind::kReply,
              .revision = request.revision,
              .crc = terms.crc,
              .private_data = {private_data.begin(), private_data.end()}};
  if (request.enhancement)
    reply.enhancement = {terms.depths, terms.rtr.has_value(), OnlyRtr(terms.rtr)};
  return reply;
}

Frame MakeReject(const Settings& settings, const Frame& request, ByteView private_data) {
  Frame reply = MakeReply(request, Grant(settings, request, MatchingDepths(request)), private_data);
  reply.reject = true;
  return reply;
}

}  // namespace portcap::iwarp
