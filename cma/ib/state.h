#pragma once

#include <array>

#include "portcap/base/names.h"

namespace portcap::ib {

enum class State {
  kIdle,
  kListen,
  kReqSent,
  kReqReceived,
  kMraReqSent,
  kMraReqReceived,
  kRepSent,
  kRepReceived,
  kMraRepSent,
  kMraRepReceived,
  kEstablished,
  kDreqSent,
  kDreqReceived,
  kTimewait,
  kSidrReqSent,
  kSidrReqReceived,
};

constexpr auto NamesOf(State) {
  using enum State;
  return std::to_array<Named<State>>({
      {kIdle, "idle"},
      {kListen, "listen"},
      {kReqSent, "req_sent"},
      {kReqReceived, "req_received"},
      {kMraReqSent, "mra_req_sent"},
      {kMraReqReceived, "mra_req_received"},
      {kRepSent, "rep_sent"},
      {kRepReceived, "rep_received"},
      {kMraRepSent, "mra_rep_sent"},
      {kMraRepReceived, "mra_rep_received"},
      {kEstablished, "established"},
      {kDreqSent, "dreq_sent"},
      {kDreqReceived, "dreq_received"},
      {kTimewait, "timewait"},
      {kSidrReqSent, "sidr_req_sent"},
      {kSidrReqReceived, "sidr_req_received"},
  });
}

// How far an established connection is with loading an alternate path. It is unused until the first
// LAP or migration.
enum class LapState {
  kUnused,
  kIdle,
  kSent,
  kReceived,
  kMraSent,
  kMraReceived,
};

constexpr auto NamesOf(LapState) {
  using enum LapState;
  return std::to_array<Named<LapState>>({
      {kUnused, "unused"},
      {kIdle, "idle"},
      {kSent, "sent"},
      {kReceived, "received"},
      {kMraSent, "mra_sent"},
      {kMraReceived, "mra_received"},
  });
}

}  // namespace portcap::ib
