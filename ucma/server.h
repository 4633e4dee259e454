#pragma once

#include <rdma/rdma_user_cm.h>

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>

#include "portcap/cma/manager.h"
#include "portcap/ucma/slots.h"

// Linux's rdma_ucm ABI 4 over our own connection manager, in the pointer-free form that channel.h
// gives. Requests are taken as untrusted bytes. Nothing here is thread-safe.
namespace portcap::ucma {

// A process.
struct Client {
  std::uint64_t identity = 0;  // Ids migrate only between the sessions of one.
  bool privileged = false;     // May bind port numbers below 1024.
};

class Session;

// One for each host. Its sessions share the numbers of ids and of groups.
class Server {
 public:
  // What one client may hold, in all its sessions.
  static constexpr std::size_t kMaxSessions = 1 << 16;
  static constexpr std::size_t kMaxIds = 1 << 18;  // A listener's peers are then rejected too.
  static constexpr std::size_t kMaxMemberships = 1 << 16;

  // With this many unread, it can ask for no more. Those that end a handshake or a connection are
  // still queued, since each id has but a few.
  static constexpr std::size_t kMaxEvents = 1 << 18;

  explicit Server(cma::Manager& manager) : manager_(manager) {}
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  // `on_ready` is told each time that the session's queue of events fills or empties.
  std::unique_ptr<Session> Open(Client client, std::function<void(bool)> on_ready);
  Result<void> CheckRoomForSession(Client client) const;

 private:
  friend class Session;
  friend class Commands;

  struct Entry;
  struct Membership;

  struct Holdings {
    std::size_t sessions = 0;
    std::size_t ids = 0;
    std::size_t memberships = 0;
    std::size_t events = 0;
  };

  struct Queued {
    Entry* entry;  // For a request, the listener.
    Membership* membership;
    rdma_ucm_event_resp event;
  };

  // A cma::Id as clients know it.
  struct Entry {
    std::uint32_t number = 0;
    Session* session = nullptr;
    std::list<Entry*>::iterator place;  // In the session.
    std::uint64_t uid = 0;              // While this is 0, events are dropped.
    std::unique_ptr<cma::Id> id;
    std::uint32_t events_read = 0;
    std::list<std::list<Queued>::iterator> unread;  // Its part of the session's queue.
    const Entry* listener = nullptr;  // Until the request that brought it has been read.
    std::set<std::uint32_t> groups;
  };

  struct Membership {
    std::uint32_t number = 0;
    Entry* member = nullptr;
    std::uint64_t uid = 0;
    cma::Id::Membership joined;
    std::uint32_t events_read = 0;
  };

  cma::Manager& manager_;
  Slots<Entry> entries_;
  Slots<Membership> memberships_;
  std::map<std::uint32_t, Session*> sessions_;  // By handle.
  std::map<std::uint64_t, Holdings> holdings_;  // By client, while it has a session.
  std::uint32_t sessions_opened_ = 0;
};

// One open channel. Destroying it destroys its ids. Must not outlive its server.
class Session {
 public:
  Session(Server& server, Client client, std::function<void(bool)> on_ready);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  // As Channel::Execute, with the errno in `os_error`.
  Result<void> Execute(ByteView request, std::span<std::byte> reply);

  std::uint32_t handle() const { return handle_; }

 private:
  friend class Commands;
  using Entry = Server::Entry;
  using Membership = Server::Membership;
  using Queued = Server::Queued;

  Result<void> CheckRoomForId() const;
  Result<void> CheckRoomForMembership() const;
  Result<void> CheckRoomForEvent() const;

  // The first also finds an id whose device has gone.
  Result<Entry*> FindAny(std::uint32_t number) const;
  Result<Entry*> Find(std::uint32_t number) const;

  Entry& Add(std::unique_ptr<cma::Id> id, std::uint64_t uid);
  void Destroy(Entry& entry);
  void TakeOver(Entry& entry);
  Membership& Join(Entry& member, std::uint64_t uid);
  void Leave(Membership& membership);

  // What the connection manager reports goes to whichever session has the id by then.
  static void OnEvent(Entry& entry, const cma::Event& event);
  static void OnRequest(Entry& listener, std::unique_ptr<cma::Id> id, const cma::Event& event);
  static void OnJoin(Membership& membership, const cma::Event& event);

  void Queue(Entry& entry, Membership* membership, std::uint32_t number, const cma::Event& event);
  void Queue(Entry& entry, Membership* membership, std::uint32_t number,
             const rdma_ucm_event_resp& event);
  Result<rdma_ucm_event_resp> NextEvent();

  // Takes out an id's unread events, or only those of one of its groups.
  std::list<Queued> Withdraw(Entry& entry, const Membership* membership = nullptr);
  void UpdateReadiness();

  Server& server_;
  const Client client_;
  Server::Holdings& holdings_;
  const std::uint32_t handle_;
  const std::function<void(bool)> on_ready_;
  bool ready_ = false;
  std::list<Entry*> entries_;  // In the order in which they came, which is that of their end.
  std::list<Queued> queue_;
};

}  // namespace portcap::ucma
