#include <mutex>

#include "portcap/addr/port_events.h"
#include "portcap/consumer/c/boundary.h"
#include "portcap/consumer/environment.h"

using namespace portcap;
using namespace portcap::c;

// NOLINTNEXTLINE(readability-identifier-naming): C's name.
struct portcap_events {
  std::optional<PortEvents> stream;  // Empty once a callback has it.
  std::optional<PortCallback> callback;
};

namespace {

constexpr auto kTypes = std::to_array<std::pair<PortEventType, portcap_event_type>>({
    {PortEventType::kPortUp, PORTCAP_EVENT_PORT_UP},
    {PortEventType::kPortDown, PORTCAP_EVENT_PORT_DOWN},
    {PortEventType::kDeviceAdded, PORTCAP_EVENT_DEVICE_ADDED},
    {PortEventType::kDeviceRemoved, PORTCAP_EVENT_DEVICE_REMOVED},
    {PortEventType::kGidAdded, PORTCAP_EVENT_GID_ADDED},
    {PortEventType::kGidRemoved, PORTCAP_EVENT_GID_REMOVED},
    {PortEventType::kPkeyAdded, PORTCAP_EVENT_PKEY_ADDED},
    {PortEventType::kPkeyRemoved, PORTCAP_EVENT_PKEY_REMOVED},
    {PortEventType::kLidChanged, PORTCAP_EVENT_LID_CHANGED},
});
static_assert(kTypes.size() == NamesOf(PortEventType{}).size());

portcap_event ToC(const PortEvent& event) {
  portcap_event out{.port = event.port.value_or(-1),
                    .index = -1,
                    .lid = event.lid.value_or(0),
                    .sm_lid = event.sm_lid.value_or(0)};
  for (const auto& [ours, theirs] : kTypes) {
    if (ours == event.type) out.type = theirs;
  }
  SetText(out.device, event.device);
  if (event.gid) {
    out.index = event.gid->index;
    std::ranges::copy(event.gid->gid.bytes, out.gid);
  }
  if (event.pkey) {
    out.index = event.pkey->index;
    out.pkey = event.pkey->pkey.value;
  }
  return out;
}

Result<PortEvents*> StreamOf(portcap_events& events) {
  if (events.stream) return &*events.stream;
  return Error{.code = ErrorCode::kInvalidArgument,
               .cause = "these events have been handed to a callback",
               .remedy = "open others with portcap_events_open"};
}

}  // namespace

portcap_status portcap_events_open(const char* name, unsigned types, portcap_events** out) {
  return Guard({static_cast<const void*>(out)}, [&]() -> Result<void> {
    *out = nullptr;
    PortFilter filter;
    if (name != nullptr) filter.names.emplace_back(name);
    for (const auto& [ours, theirs] : kTypes) {
      if ((types & theirs) != 0) filter.types.push_back(ours);
    }
    if (types != 0 && filter.types.empty()) {
      return Error{.code = ErrorCode::kInvalidArgument,
                   .cause = "this version knows none of those types of event",
                   .remedy = "pass PORTCAP_EVENT_ constants, or 0 for all"};
    }
    PortEvents stream = PORTCAP_TRY(PortEvents::Open(DefaultEnvironment().host, std::move(filter)));
    *out = new portcap_events{.stream = std::move(stream)};
    return {};
  });
}

portcap_status portcap_events_next(portcap_events* events, int timeout_ms, portcap_event* out,
                                   size_t size) {
  return Guard({events, out}, [&]() -> Result<void> {
    PortEvents* stream = PORTCAP_TRY(StreamOf(*events));
    Deliver(ToC(PORTCAP_TRY(stream->Next(TimeoutOf(timeout_ms)))), out, size);
    return {};
  });
}

int portcap_events_fd(const portcap_events* events) {
  return events != nullptr && events->stream ? events->stream->fd() : -1;
}

portcap_status portcap_events_notify(portcap_events* events,
                                     void (*callback)(const portcap_event*, void*), void* context) {
  return Guard({events, reinterpret_cast<const void*>(callback)}, [&]() -> Result<void> {
    PortEvents stream = std::move(*PORTCAP_TRY(StreamOf(*events)));
    events->stream.reset();
    // The first call may close the handle, so it waits until this has done with it.
    const auto starting = std::make_shared<std::mutex>();
    const std::scoped_lock lock(*starting);
    const auto call = [=](const Result<PortEvent>& event, const Host&) {
      starting->lock();
      starting->unlock();
      if (!event) Report(event.error());
      const portcap_event converted = event ? ToC(*event) : portcap_event{};
      callback(event ? &converted : nullptr, context);
    };
    events->callback.emplace(PORTCAP_TRY(PortCallback::Start(std::move(stream), call)));
    return {};
  });
}

void portcap_events_close(portcap_events* events) { delete events; }
