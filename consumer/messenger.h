#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "portcap/consumer/environment.h"
#include "portcap/consumer/session.h"

namespace portcap {

struct MessengerOptions {
  // The longest message that a peer may send. Each session may hold one such in memory.
  std::uint64_t max_message_size = std::uint64_t{1} << 30;

  int max_sessions = 4096;  // That peers may open. Further peers are rejected.
  int max_rails = 16;       // Of a session that this side opens. At most 64.

  // A rail that has work and gives no answer is dropped within this time. An idle rail is tried
  // once in each `keepalive`, or never if that is kForever.
  Duration rail_timeout = std::chrono::seconds(2);
  Duration keepalive = std::chrono::seconds(10);

  // How long a session waits when it has no rail left, before it is lost.
  Duration outage_timeout = std::chrono::seconds(30);

  // How long destroying a session waits for what was sent to arrive.
  Duration close_timeout = kDefaultTimeout;

  // How long a blocking call polls before it sleeps. It never does if it has only one CPU.
  Duration spin = std::chrono::microseconds(50);
};

struct SessionEvent {
  enum class Kind {
    kOpened,      // A peer has opened the session, or StartConnect has succeeded.
    kMessage,     // The same as Receive would have given.
    kCompleted,   // A StartSend or StartTransfer has finished.
    kWritable,    // There is now room for the last thing that was refused for lack of it.
    kPeerClosed,  // The peer sends no more, and all its messages have been given.
    kEnded,       // The session's last event. Its result is success after an orderly close.
  };

  Kind kind;
  Session session;
  Message message{};
  std::uint64_t tag = 0;  // For kCompleted.
  Result<void> result{};  // For kCompleted and kEnded.
};

// Opens sessions, and gives the events of them all. Between the program's calls a thread of its own
// keeps the sessions going. Its sessions may outlive it.
class Messenger {
 public:
  static Result<Messenger> Create(const MessengerOptions& options = {},
                                  const Environment& environment = DefaultEnvironment());

  // One that also takes sessions. `local` is as for Listener, or several such with commas between.
  // Peers learn all those addresses, so ":PORT" offers them every RDMA port of the host.
  static Result<Messenger> Listen(std::string_view local, const MessengerOptions& options = {},
                                  const Environment& environment = DefaultEnvironment());

  Messenger(Messenger&&) noexcept;
  Messenger& operator=(Messenger&&) noexcept;
  ~Messenger();

  // Those that it listens on, with the port numbers that were given out.
  std::vector<Endpoint> endpoints() const;

  // `peer` is as for portcap::Connect. It returns with the first rail, and the others follow.
  Result<Session> Connect(std::string_view peer, const Wait& wait = {});
  Result<Session> Accept(const Wait& wait = kForever);

  // Connect without blocking. kOpened or kEnded follows, for as long as the session is kept.
  [[nodiscard]] Session StartConnect(std::string_view peer, Duration timeout = kDefaultTimeout);

  // The next event of any session. The messenger keeps a session that a peer has opened from its
  // kOpened to its kEnded, so a server need not. Failures of sessions come as kEnded.
  Result<SessionEvent> AwaitEvent(const Wait& wait = kForever);

  // The same without blocking. In an event loop, call it until it gives nothing; fd() is readable
  // when it is worth calling again.
  Result<std::optional<SessionEvent>> PollEvent();
  Result<int> fd();

 private:
  struct Parts;

  explicit Messenger(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace portcap
