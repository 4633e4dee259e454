// A provider that wraps another, and counts the calls that make and change objects.

#include <map>
#include <mutex>
#include <string>

#include "call_counts.h"
#include "portcap/provider/interfaces.h"

namespace example {
namespace {

using portcap::BaseVerbs;

// Slots are plain functions, so what they share is global, and one process wraps one provider.
struct State {
  std::mutex mutex;
  void* wrapped_self = nullptr;
  std::optional<BaseVerbs> wrapped;
  BaseVerbs counting;
  std::map<std::string, std::uint64_t> counts;
} state;

void Count(const char* slot) {
  const std::scoped_lock lock(state.mutex);
  ++state.counts[slot];
}

#define COUNTED(slot)                           \
  state.counting.slot = [](auto... arguments) { \
    Count(#slot);                               \
    return state.wrapped->slot(arguments...);   \
  }

// The slots that are not replaced go straight to the wrapped provider.
void Wrap(const portcap::Provider& provider, const BaseVerbs& verbs) {
  state.wrapped_self = provider.self;
  state.wrapped = state.counting = verbs;
  state.counting.open_device = [](void*, const char* name) {
    Count("open_device");
    return state.wrapped->open_device(state.wrapped_self, name);
  };
  COUNTED(alloc_pd);
  COUNTED(reg_mr);
  COUNTED(create_cq);
  COUNTED(create_qp);
  COUNTED(modify_qp);
  COUNTED(create_srq);
  COUNTED(create_ah);
}

const BaseVerbs* CountingVerbs(const portcap::Provider& beneath, const portcap::PortName& port) {
  const std::optional<BaseVerbs> verbs = beneath.Query<BaseVerbs>(port);
  const std::scoped_lock lock(state.mutex);
  if (verbs && !state.wrapped) Wrap(beneath, *verbs);
  const bool same = verbs && verbs->open_device == state.wrapped->open_device &&
                    beneath.self == state.wrapped_self;
  return same ? &state.counting : nullptr;
}

constexpr CallCounts kCallCounts{.count = [](const char* slot) {
  const std::scoped_lock lock(state.mutex);
  return state.counts[slot];
}};

}  // namespace
}  // namespace example

const void* portcap_query_interface(void* self, const portcap::InterfaceGuid* guid,
                                    const portcap::PortName* port) {
  const auto& beneath = *static_cast<const portcap::Provider*>(self);
  if (*guid == example::CallCounts::kGuid) return &example::kCallCounts;
  if (*guid == portcap::BaseVerbs::kGuid) return example::CountingVerbs(beneath, *port);
  // Others, even those that are newer than this file, are the wrapped provider's to answer.
  return beneath.query_interface != nullptr ? beneath.query_interface(beneath.self, guid, port)
                                            : nullptr;
}
