#include "portcap/fabric/verbs/driver_table.h"

#include <array>
#include <atomic>
#include <stdexcept>

namespace portcap::fabric::verbs {
namespace {

constinit std::atomic<void (*)(const void*)> driver_call_handler = nullptr;

[[noreturn]] void RefuseCall() {
  if (const auto handler = driver_call_handler.load()) handler(__builtin_return_address(0));
  throw std::logic_error(
      "a function of libibverbs was called on a software device that it cannot drive; include "
      "portcap/fabric/simulation/own_verbs.h for the common ones, or use `portcap sim`");
}

}  // namespace

// The layout differs between versions. So all of it is filled, with room to spare.
verbs_ex_private* RefusingDriverTable() {
  static auto slots = [] {
    std::array<void (*)(), 512> all{};
    all.fill(RefuseCall);
    return all;
  }();
  return reinterpret_cast<verbs_ex_private*>(slots.data());
}

void OnDriverTableCall(void (*handler)(const void*)) { driver_call_handler = handler; }

}  // namespace portcap::fabric::verbs
