#include "portcap/consumer/c/boundary.h"
#include "portcap/consumer/c/handles.h"

using namespace portcap;
using namespace portcap::c;

namespace {

static_assert(static_cast<int>(SessionEvent::Kind::kEnded) == PORTCAP_SESSION_ENDED);

MessengerOptions FromC(const portcap_messenger_options& given) {
  MessengerOptions options;
  if (given.max_message_size != 0) options.max_message_size = given.max_message_size;
  if (given.max_sessions != 0) options.max_sessions = given.max_sessions;
  if (given.max_rails != 0) options.max_rails = given.max_rails;
  if (given.rail_timeout_ms != 0) options.rail_timeout = TimeoutOf(given.rail_timeout_ms);
  if (given.keepalive_ms != 0) options.keepalive = TimeoutOf(given.keepalive_ms);
  if (given.outage_timeout_ms != 0) options.outage_timeout = TimeoutOf(given.outage_timeout_ms);
  if (given.close_timeout_ms != 0) options.close_timeout = TimeoutOf(given.close_timeout_ms);
  if (given.spin_us != 0) options.spin = std::chrono::microseconds(given.spin_us);
  return options;
}

template <typename Open>
portcap_status GiveSession(std::initializer_list<const void*> required, portcap_session** out,
                           const Open& open) {
  return Guard(required, [&]() -> Result<void> {
    *out = nullptr;
    const Session session = PORTCAP_TRY(open());
    *out = new portcap_session{session};
    return {};
  });
}

Result<SessionEvent> NextEvent(Messenger& messenger, int timeout_ms) {
  if (timeout_ms != 0) return messenger.AwaitEvent(TimeoutOf(timeout_ms));
  if (std::optional<SessionEvent> event = PORTCAP_TRY(messenger.PollEvent()))
    return *std::move(event);
  return Error{ErrorCode::kTimedOut, "there is no event", "wait until the descriptor is readable"};
}

}  // namespace

portcap_status portcap_messenger_create(const char* local, const portcap_messenger_options* options,
                                        size_t size, portcap_messenger** out) {
  return Guard({static_cast<const void*>(out)}, [&]() -> Result<void> {
    *out = nullptr;
    const ByteView given(reinterpret_cast<const std::byte*>(options),
                         options != nullptr ? size : 0);
    const MessengerOptions all = FromC(Load<portcap_messenger_options>(given));
    Messenger made =
        PORTCAP_TRY(local != nullptr ? Messenger::Listen(local, all) : Messenger::Create(all));
    *out = new portcap_messenger{std::move(made)};
    return {};
  });
}

void portcap_messenger_destroy(portcap_messenger* messenger) { delete messenger; }

int portcap_messenger_port(const portcap_messenger* messenger) {
  int port = 0;
  Guard({messenger}, [&]() -> Result<void> {
    for (const Endpoint& endpoint : messenger->messenger.endpoints()) port = endpoint.port;
    return {};
  });
  return port;
}

portcap_status portcap_messenger_connect(portcap_messenger* messenger, const char* peer,
                                         int timeout_ms, portcap_session** out) {
  return GiveSession({messenger, peer, static_cast<const void*>(out)}, out,
                     [&] { return messenger->messenger.Connect(peer, TimeoutOf(timeout_ms)); });
}

portcap_status portcap_messenger_start_connect(portcap_messenger* messenger, const char* peer,
                                               int timeout_ms, portcap_session** out) {
  return GiveSession({messenger, peer, static_cast<const void*>(out)}, out,
                     [&]() -> Result<Session> {
                       return messenger->messenger.StartConnect(peer, TimeoutOf(timeout_ms));
                     });
}

portcap_status portcap_messenger_accept(portcap_messenger* messenger, int timeout_ms,
                                        portcap_session** out) {
  return GiveSession({messenger, static_cast<const void*>(out)}, out,
                     [&] { return messenger->messenger.Accept(TimeoutOf(timeout_ms)); });
}

portcap_status portcap_messenger_next(portcap_messenger* messenger, int timeout_ms,
                                      portcap_session_event* out, size_t size) {
  return Guard({messenger, out}, [&]() -> Result<void> {
    messenger->of_event.reset();
    const SessionEvent event = PORTCAP_TRY(NextEvent(messenger->messenger, timeout_ms));
    portcap_session& session =
        messenger->of_event.emplace(portcap_session{.session = event.session, .is_of_event = true});
    messenger->message = event.message;
    Deliver(
        portcap_session_event{
            .kind = static_cast<portcap_session_event_kind>(event.kind),
            .result = event.result ? PORTCAP_OK : Report(event.result.error()),
            .session = &session,
            .message = event.kind == SessionEvent::Kind::kMessage ? DataOf(event.message) : nullptr,
            .message_size = event.message.bytes().size(),
            .tag = event.tag},
        out, size);
    return {};
  });
}

int portcap_messenger_fd(portcap_messenger* messenger) {
  int fd = -1;
  Guard({messenger}, [&]() -> Result<void> {
    fd = PORTCAP_TRY(messenger->messenger.fd());
    return {};
  });
  return fd;
}
