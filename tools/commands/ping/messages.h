#pragma once

#include "portcap/base/json.h"
#include "portcap/tools/commands/ping/plan.h"
#include "portcap/tools/commands/ping/wired_qp.h"

// What `portcap ping --manual` says on its TCP socket. The client plans, and drives all transfers.
//
//   client                              server
//   Greeting                      ->
//                                 <-    Challenge
//   Proof                         ->    checks it against its tokens
//                                 <-    Introduction
//   then, for each pair:
//   TestRequest{wire}             ->    wires its end, or for iWARP listens through rdma_cm
//                                 <-    Answer{wired}
//     for each round:
//     WRITE, SEND
//     TestRequest{check}          ->    checks both, and fills its outbox
//                                 <-    Answer{}
//     READ
//   TestRequest{outcome}          ->    lets go of its end
//                                 <-    Answer{}
//   and at last:
//   TestRequest{}                 ->
//
// A pair may skip to its outcome at any point. A sweep runs several such connections at once.
// Reading checks every number that sizes something or goes to a device.
namespace portcap::ping {

inline constexpr std::size_t kMaxShortMessageSize = 16 << 10;

struct Greeting {
  static constexpr std::size_t kMaxLength = kMaxShortMessageSize;
};

struct Challenge {
  static constexpr std::size_t kMaxLength = kMaxShortMessageSize;

  std::string nonce;
};

struct Proof {
  static constexpr std::size_t kMaxLength = kMaxShortMessageSize;

  std::string digest;
};

struct Introduction {
  static constexpr std::size_t kMaxLength = 4 << 20;

  std::optional<Error> refusal;
  std::optional<std::string> host;
  Side side;
  std::optional<std::string> addressed_port;  // The one that has the address which was called.
};

struct Wiring {
  Plan plan;
  bool gid_is_fixed = false;  // The user chose the server's index.
  QpDetails details;
  std::uint32_t rdma_cm_timeout_ms = 0;  // So that the server gives up soon after the client.
};

struct Outcome {
  std::string client_port;
  std::string server_port;
  std::optional<Error> error;
};

struct TestRequest {
  static constexpr std::size_t kMaxLength = kMaxShortMessageSize;

  std::optional<Wiring> wire;
  std::optional<std::uint32_t> check;  // The round.
  std::optional<Outcome> outcome;
};

struct Wired {
  GidEntry gid;  // Of several entries for the planned GID, the one that routes back.
  std::optional<Error> route_doubt;
  QpDetails details;
  std::uint16_t rdma_cm_port = 0;
};

struct Answer {
  static constexpr std::size_t kMaxLength = kMaxShortMessageSize;

  std::optional<Failure> failure;
  std::optional<Wired> wired;  // Also beside a failure to wire, for the doubt.
};

void Describe(Json& json, Greeting& greeting);
void Describe(Json& json, Challenge& challenge);
void Describe(Json& json, Proof& proof);
void Describe(Json& json, Introduction& introduction);
void Describe(Json& json, TestRequest& test_request);
void Describe(Json& json, Answer& answer);

}  // namespace portcap::ping
