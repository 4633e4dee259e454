#include "portcap/consumer/c/boundary.h"

#include "portcap/base/printable.h"

namespace portcap::c {
namespace {

// In the order of portcap_status, which must never change, whatever becomes of ErrorCode.
constexpr auto kNames = std::to_array<std::string_view>(
    {"ok",          "invalid_argument", "invalid_file",   "no_route",          "no_rdma_port",
     "no_gid",      "no_pkey",          "port_down",      "address_not_local", "address_in_use",
     "unsupported", "unavailable",      "no_listener",    "rejected",          "unreachable",
     "timed_out",   "disconnected",     "device_removed", "transfer_failed",   "wrong_result",
     "cancelled",   "system",           "unconfirmed"});
static_assert(kNames[PORTCAP_UNCONFIRMED] == "unconfirmed");
static_assert(kNames.size() == NamesOf(ErrorCode{}).size() + 1,
              "add each new ErrorCode to the end of portcap_status, and of this list");

// Plain arrays, so that running out of memory can be reported too.
constexpr std::size_t kMaxTextLength = 1024;
thread_local std::array<char, kMaxTextLength> cause;
thread_local std::array<char, kMaxTextLength> remedy;

void Keep(std::array<char, kMaxTextLength>& kept, std::string_view text) {
  kept[text.copy(kept.data(), kept.size() - 1)] = '\0';
}

}  // namespace

portcap_status Report(const Error& error) noexcept try {
  Keep(cause, Printable(error.cause));
  Keep(remedy, Printable(error.remedy));
  return static_cast<portcap_status>(std::ranges::find(kNames, NameOf(error.code)) -
                                     kNames.begin());
} catch (const std::exception& exception) {
  return Report(exception);
}

// Only the standard library throws, when it runs out of memory or threads.
portcap_status Report(const std::exception& exception) noexcept {
  Keep(cause, exception.what());
  Keep(remedy, "raise the process's limits on memory and threads");
  return PORTCAP_SYSTEM;
}

}  // namespace portcap::c

const char* portcap_status_name(portcap_status status) {
  using portcap::c::kNames;
  const auto index = static_cast<std::size_t>(status);
  return index < kNames.size() ? kNames[index].data() : "unknown";
}

const char* portcap_cause() { return portcap::c::cause.data(); }
const char* portcap_remedy() { return portcap::c::remedy.data(); }
