// Who owns which id, and the queues of events.

#include "portcap/ucma/server.h"

#include <fmt/core.h>

#include <cerrno>

#include "portcap/base/errno_error.h"
#include "portcap/ucma/abi.h"

namespace portcap::ucma {
namespace {

bool IsRequest(const rdma_ucm_event_resp& event) {
  return event.event == static_cast<std::uint32_t>(CmEventType::kConnectRequest);
}

Result<void> CheckRoom(std::size_t held, std::size_t most, std::string_view what, int os_error) {
  if (held < most) return {};
  return ErrnoError(os_error, fmt::format("this process has {} {}, the most allowed", most, what));
}

}  // namespace

std::unique_ptr<Session> Server::Open(Client client, std::function<void(bool)> on_ready) {
  return std::make_unique<Session>(*this, client, std::move(on_ready));
}

Result<void> Server::CheckRoomForSession(Client client) const {
  const auto found = holdings_.find(client.identity);
  if (found == holdings_.end()) return {};
  return CheckRoom(found->second.sessions, kMaxSessions, "channels", EMFILE);
}

Session::Session(Server& server, Client client, std::function<void(bool)> on_ready)
    : server_(server),
      client_(client),
      holdings_(server.holdings_[client.identity]),
      handle_(++server.sessions_opened_),
      on_ready_(std::move(on_ready)) {
  server_.sessions_.emplace(handle_, this);
  ++holdings_.sessions;
}

Session::~Session() {
  while (!entries_.empty()) Destroy(*entries_.front());
  server_.sessions_.erase(handle_);
  if (--holdings_.sessions == 0) server_.holdings_.erase(client_.identity);
}

Result<void> Session::CheckRoomForId() const {
  return CheckRoom(holdings_.ids, Server::kMaxIds, "ids", ENOMEM);
}

Result<void> Session::CheckRoomForMembership() const {
  return CheckRoom(holdings_.memberships, Server::kMaxMemberships, "multicast memberships", ENOMEM);
}

Result<void> Session::CheckRoomForEvent() const {
  return CheckRoom(holdings_.events, Server::kMaxEvents, "unread events", ENOBUFS);
}

Result<Session::Entry*> Session::FindAny(std::uint32_t number) const {
  Entry* entry = server_.entries_.Find(number);
  if (entry == nullptr) return ErrnoError(ENOENT, "there is no such id");
  if (entry->session != this) return ErrnoError(EINVAL, "the id belongs to another channel");
  return entry;
}

Result<Session::Entry*> Session::Find(std::uint32_t number) const {
  Entry* entry = PORTCAP_TRY(FindAny(number));
  if (entry->id->state() == cma::Id::State::kRemoved) {
    return ErrnoError(ENXIO, "the id's device has been removed");
  }
  return entry;
}

Session::Entry& Session::Add(std::unique_ptr<cma::Id> id, std::uint64_t uid) {
  Entry& entry = server_.entries_.Add({.session = this, .uid = uid, .id = std::move(id)});
  entry.id->SetHandler([&entry](const cma::Event& event) { OnEvent(entry, event); });
  if (client_.privileged) entry.id->AllowLowPorts();
  entry.place = entries_.insert(entries_.end(), &entry);
  ++holdings_.ids;
  return entry;
}

void Session::Destroy(Entry& entry) {
  // Nobody has learnt of the ids that unread requests brought, so nobody else would destroy them.
  for (const Queued& unread : Withdraw(entry)) {
    Entry* brought = IsRequest(unread.event) ? server_.entries_.Find(unread.event.id) : nullptr;
    if (brought != nullptr && brought->listener == &entry) brought->session->Destroy(*brought);
  }
  while (!entry.groups.empty()) Leave(*server_.memberships_.Find(*entry.groups.begin()));
  --holdings_.ids;
  entries_.erase(entry.place);
  server_.entries_.Remove(entry);
}

void Session::TakeOver(Entry& entry) {
  std::list<Queued> unread = entry.session->Withdraw(entry);
  entry.session->entries_.erase(entry.place);
  entry.session = this;
  for (auto each = unread.begin(); each != unread.end(); ++each) entry.unread.push_back(each);
  holdings_.events += unread.size();
  entry.place = entries_.insert(entries_.end(), &entry);
  queue_.splice(queue_.end(), unread);
  UpdateReadiness();
}

Session::Membership& Session::Join(Entry& member, std::uint64_t uid) {
  Membership& membership = server_.memberships_.Add({.member = &member, .uid = uid});
  member.groups.insert(membership.number);
  ++holdings_.memberships;
  return membership;
}

void Session::Leave(Membership& membership) {
  Withdraw(*membership.member, &membership);
  membership.member->groups.erase(membership.number);
  --holdings_.memberships;
  server_.memberships_.Remove(membership);
}

void Session::OnEvent(Entry& entry, const cma::Event& event) {
  // Only this one can come again and again unasked.
  if (event.type == CmEventType::kAddrChange && !entry.session->CheckRoomForEvent()) return;
  if (entry.uid != 0) entry.session->Queue(entry, nullptr, entry.number, event);
}

void Session::OnRequest(Entry& listener, std::unique_ptr<cma::Id> id, const cma::Event& event) {
  if (!listener.session->CheckRoomForId()) return listener.id->MakeRoom();
  Entry& brought = listener.session->Add(std::move(id), 0);
  brought.listener = &listener;
  listener.session->Queue(listener, nullptr, brought.number, event);
}

void Session::OnJoin(Membership& membership, const cma::Event& event) {
  Entry& member = *membership.member;
  if (member.uid == 0 || member.id->state() == cma::Id::State::kRemoved) return;
  member.session->Queue(member, &membership, membership.number, event);
}

void Session::Queue(Entry& entry, Membership* membership, std::uint32_t number,
                    const cma::Event& event) {
  Queue(entry, membership, number, ToAbi(event, entry.id->ends().qp_type));
}

void Session::Queue(Entry& entry, Membership* membership, std::uint32_t number,
                    const rdma_ucm_event_resp& event) {
  Queued& queued = queue_.emplace_back(Queued{&entry, membership, event});
  queued.event.uid = membership != nullptr ? membership->uid : entry.uid;
  queued.event.id = number;
  entry.unread.push_back(std::prev(queue_.end()));
  ++holdings_.events;
  UpdateReadiness();
}

Result<rdma_ucm_event_resp> Session::NextEvent() {
  if (queue_.empty()) return ErrnoError(EAGAIN, "there is no event");
  const auto [entry, membership, event] = queue_.front();
  queue_.pop_front();
  UpdateReadiness();

  entry->unread.pop_front();
  --holdings_.events;
  ++entry->events_read;
  if (membership != nullptr) ++membership->events_read;
  if (IsRequest(event)) {
    entry->id->MakeRoom();
    Entry* brought = server_.entries_.Find(event.id);
    if (brought != nullptr && brought->listener == entry) brought->listener = nullptr;
  }
  return event;
}

std::list<Session::Queued> Session::Withdraw(Entry& entry, const Membership* membership) {
  std::list<Queued> taken;
  entry.unread.remove_if([&](std::list<Queued>::iterator queued) {
    if (membership != nullptr && queued->membership != membership) return false;
    taken.splice(taken.end(), queue_, queued);
    return true;
  });
  holdings_.events -= taken.size();
  UpdateReadiness();
  return taken;
}

void Session::UpdateReadiness() {
  if (ready_ == !queue_.empty()) return;
  ready_ = !ready_;
  if (on_ready_) on_ready_(ready_);
}

}  // namespace portcap::ucma
