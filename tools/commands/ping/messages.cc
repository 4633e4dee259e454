#include "portcap/tools/commands/ping/messages.h"

#include <fmt/core.h>

#include "portcap/capabilities/describe.h"
#include "portcap/tools/commands/ping/protocol.h"

namespace portcap::ping {
namespace {

constexpr std::string_view kKind = "portcap ping greeting";
constexpr int kSchema = 2;
constexpr std::size_t kMaxPorts = 256;
constexpr std::size_t kMaxSlots = 4096;

// T may be an optional, and then be absent.
template <typename T>
void Ranged(Json& json, std::string_view key, T& value, std::int64_t least, std::int64_t most) {
  json.Member(key, [&] {
    Describe(json, value);
    const std::optional<std::int64_t> number = value;
    if (number && (number < least || number > most)) {
      json.Refuse(fmt::format("must be from {} to {}", least, most));
    }
  });
}

template <typename T>
void Mtu(Json& json, T& value) {
  json.Member("mtu", [&] {
    Describe(json, value);
    const std::optional<int> bytes = value;
    if (bytes && !IsPathMtu(*bytes)) json.Refuse("is no path MTU");
  });
}

// JSON's numbers are signed here, so the top half of the range goes as negative.
void Address(Json& json, std::string_view key, std::uint64_t& address) {
  auto number = static_cast<std::int64_t>(address);
  json.Field(key, number);
  address = static_cast<std::uint64_t>(number);
}

void GidFields(Json& json, GidEntry& entry) {
  Ranged(json, "gid_index", entry.index, 0, kMaxGidIndex);
  json.Field("gid", entry.gid);
  json.Field("gid_type", entry.type);
  json.Field("netdev", entry.netdev);
}

}  // namespace

// Static, because an unnamed namespace would hide them from argument-dependent lookup.

static void Describe(Json& json, Choices& choices) {
  json.Field("gid_index", choices.gid_index);
  json.Field("pkey", choices.pkey);
  json.Field("pkey_index", choices.pkey_index);
  json.Field("tos", choices.tos);
  Ranged(json, "sl", choices.service_level, 0, kMaxServiceLevel);
  Mtu(json, choices.mtu);
  Ranged(json, "size", choices.size, 1, kMaxPayloadSize);
}

static void Describe(Json& json, End& end) {
  json.Field("port", end.port);
  json.Field("lid", end.lid);
  GidFields(json, end.gid);
  json.Field("pkey", end.pkey.pkey);
  Ranged(json, "pkey_index", end.pkey.index, 0, UINT16_MAX);
  json.Field("tos", end.tos);
  Ranged(json, "sl", end.service_level, 0, kMaxServiceLevel);
  Mtu(json, end.mtu);
  Ranged(json, "size", end.size, 1, kMaxPayloadSize);
}

static void Describe(Json& json, QpDetails& details) {
  Ranged(json, "number", details.number, 0, kMax24Bit);
  Ranged(json, "psn", details.psn, 0, kMax24Bit);
  Address(json, "inbox", details.inbox);
  json.Field("inbox_key", details.inbox_key);
  Address(json, "outbox", details.outbox);
  json.Field("outbox_key", details.outbox_key);
}

static void Describe(Json& json, Wiring& wiring) {
  json.Field("addressing", wiring.plan.addressing);
  json.Field("client", wiring.plan.client);
  json.Field("server", wiring.plan.server);
  json.Field("gid_is_fixed", wiring.gid_is_fixed);
  json.Field("qp", wiring.details);
  json.Field("rdma_cm_timeout_ms", wiring.rdma_cm_timeout_ms);
}

static void Describe(Json& json, Outcome& outcome) {
  json.Field("client_port", outcome.client_port);
  json.Field("server_port", outcome.server_port);
  json.Field("error", outcome.error);
}

static void Describe(Json& json, Wired& wired) {
  GidFields(json, wired.gid);
  json.Field("route_doubt", wired.route_doubt);
  json.Field("qp", wired.details);
  json.Field("rdma_cm_port", wired.rdma_cm_port);
}

static void Describe(Json& json, Failure& failure) {
  portcap::Describe(json, static_cast<Error&>(failure));
  json.Field("errno", failure.os_error);
  json.Field("step", failure.step);
  json.Field("status", failure.status);
}

void Describe(Json& json, Greeting&) { json.Header(kKind, kSchema); }

void Describe(Json& json, Challenge& challenge) {
  json.Header(kKind, kSchema);
  json.Field("nonce", challenge.nonce);
}

void Describe(Json& json, Proof& proof) { json.Field("digest", proof.digest); }

void Describe(Json& json, Introduction& introduction) {
  json.Field("refusal", introduction.refusal);
  json.Field("host", introduction.host);
  json.Field("table", introduction.side.table);
  json.Field("choices", introduction.side.choices);
  json.Field("addressed_port", introduction.addressed_port);

  const std::vector<Port>& ports = introduction.side.table.ports;
  const auto too_long = [](const Port& port) {
    return std::max(port.gids.size(), port.pkeys.size()) > kMaxSlots;
  };
  if (ports.size() > kMaxPorts || std::ranges::any_of(ports, too_long)) {
    json.Refuse(fmt::format("has more than {} ports, or {} slots in one", kMaxPorts, kMaxSlots));
  }
}

void Describe(Json& json, TestRequest& test_request) {
  json.Field("wire", test_request.wire);
  json.Field("check", test_request.check);
  json.Field("outcome", test_request.outcome);
}

void Describe(Json& json, Answer& answer) {
  json.Field("failure", answer.failure);
  json.Field("wired", answer.wired);
}

}  // namespace portcap::ping
