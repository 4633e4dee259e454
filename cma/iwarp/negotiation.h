#pragma once

#include <optional>
#include <variant>

#include "portcap/cma/iwarp/settings.h"
#include "portcap/wire/iwarp/fpdu.h"
#include "portcap/wire/iwarp/mpa.h"

// What each side says in an MPA handshake, and what follows from it. As on siw, read depths that
// do not fit are bent to fit, and only one beyond the limit is refused.
namespace portcap::iwarp {

inline constexpr int kMaxReadDepth = 128;

constexpr bool WithinLimit(ReadDepths depths) {
  const auto fits = [](int depth) { return depth >= 0 && depth <= kMaxReadDepth; };
  return fits(depths.outgoing) && fits(depths.incoming);
}

// What a handshake has settled, as one side sees it.
struct Terms {
  ReadDepths depths;
  bool crc = false;
  std::optional<FpduKind> rtr;  // In peer-to-peer mode.

  bool operator==(const Terms&) const = default;
};

RtrKinds OnlyRtr(std::optional<FpduKind> kind);

// Why a connector does not take a reply.
struct Objection {
  int os_error = 0;
  std::optional<TerminateCode> terminate;

  bool operator==(const Objection&) const = default;
};

// The connector's side.
Frame MakeRequest(const Settings& settings, ReadDepths wanted, ByteView private_data);
std::variant<Terms, Objection> JudgeReply(const Frame& request, ReadDepths wanted,
                                          const Frame& reply);

// The acceptor's side.
ReadDepths MatchingDepths(const Frame& request);
Terms Grant(const Settings& settings, const Frame& request, ReadDepths wanted);
Frame MakeReply(const Frame& request, const Terms& terms, ByteView private_data);
Frame MakeReject(const Settings& settings, const Frame& request, ByteView private_data);

}  // namespace portcap::iwarp
