#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "portcap/base/result.h"

namespace portcap::ping {

enum class Role { kClient, kServer };

constexpr auto NamesOf(Role) {
  return std::to_array<Named<Role>>({{Role::kClient, "client"}, {Role::kServer, "server"}});
}

// In the order in which a pair meets them.
enum class Step {
  kExchange,  // On the TCP socket. It says nothing about the pair, and ends the run.
  kTable,     // Ruled out by the two tables, so nothing was sent.
  kRdmaCm,    // Anywhere in the pair test of an iWARP pair.
  kCreate,
  kInit,
  kRtr,
  kRts,
  kWrite,
  kSend,
  kRead,
};

constexpr auto NamesOf(Step) {
  using enum Step;
  return std::to_array<Named<Step>>({{kExchange, "exchange"},
                                     {kTable, "table"},
                                     {kRdmaCm, "rdma_cm"},
                                     {kCreate, "create"},
                                     {kInit, "init"},
                                     {kRtr, "rtr"},
                                     {kRts, "rts"},
                                     {kWrite, "write"},
                                     {kSend, "send"},
                                     {kRead, "read"}});
}

// Why a pair of ports failed. A plain Error converts to one of the exchange.
struct Failure : Error {
  Step step = Step::kExchange;
  Role role = Role::kClient;            // The end that met it.
  std::optional<int> status;            // Of the completion.
  std::optional<std::uint32_t> size;    // Of the message that failed.
  std::optional<std::uint32_t> passed;  // Of the largest that had passed in its direction.
};

template <typename T>
Result<T, Failure> During(Step step, Result<T> result) {
  if (!result) return Failure{result.error(), step};
  return *std::move(result);
}

inline Result<void, Failure> During(Step step, const Result<void>& result) {
  if (!result) return Failure{result.error(), step};
  return {};
}

}  // namespace portcap::ping
