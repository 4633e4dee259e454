#include "portcap/consumer/mailbox.h"

#include <algorithm>
#include <cerrno>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <vector>

#include "portcap/consumer/commons.h"

namespace portcap {

class Mailroom {
 public:
  Mailroom(std::shared_ptr<ChannelSource> source, std::shared_ptr<Channel> channel, bool shared)
      : source_(std::move(source)), channel_(std::move(channel)) {
    if (shared) reader_ = std::this_thread::get_id();
  }

  bool IsOurs() const { return !reader_ || reader_ == std::this_thread::get_id(); }

  Result<void> Fetch() {
    const std::scoped_lock lock(mutex_);
    return TakeEvents(*channel_, [this](CmEvent event) {
      // An id that is being destroyed has no box.
      const auto box = reader_ ? boxes_.find(event.id) : boxes_.begin();
      if (box != boxes_.end()) box->second.push_back(std::move(event));
    });
  }

 private:
  friend class Mailbox;

  const std::shared_ptr<ChannelSource> source_;
  const std::shared_ptr<Channel> channel_;
  std::optional<std::thread::id> reader_;  // Empty if one id has it to itself.
  Crew crew_;

  std::mutex mutex_;  // Held from when an event leaves the channel until it is in its box.
  std::unordered_map<std::uint32_t, std::vector<CmEvent>> boxes_;
};

Result<std::shared_ptr<Mailroom>> OpenMailroom(std::shared_ptr<ChannelSource> source, bool shared) {
  std::shared_ptr<Channel> channel = PORTCAP_TRY(source->Open());
  return std::make_shared<Mailroom>(std::move(source), std::move(channel), shared);
}

Mailbox::Mailbox(const Environment& environment, std::shared_ptr<Mailroom> room, CmId id)
    : commons_(environment.commons.get()), room_(std::move(room)), id_(std::move(id)) {
  const std::scoped_lock lock(room_->mutex_);
  room_->boxes_.try_emplace(id_.number());
}

Mailbox::~Mailbox() {
  if (!room_) return;
  const std::scoped_lock lock(room_->mutex_);
  room_->boxes_.erase(id_.number());
}

template <typename MakeId>
Result<Mailbox> Mailbox::OnThisThread(const Environment& environment, MakeId make_id) {
  for (bool anew = false;; anew = true) {
    auto room = PORTCAP_TRY(
        environment.commons->RoomOfThisThread(environment.channels, environment.linger, anew));
    Result<CmId> id = make_id(room->channel_);
    if (id) return Mailbox(environment, std::move(room), *std::move(id));
    // Linux shuts a channel to a process whose credentials have changed since it was opened.
    if (anew || id.error().os_error != EACCES) return id.error();
  }
}

Result<Mailbox> Mailbox::Create(const Environment& environment, PortSpace space) {
  return OnThisThread(environment,
                      [&](const auto& channel) { return CmId::Create(channel, space); });
}

Result<Mailbox> Mailbox::Adopt(const Environment& environment, CmId id) {
  return OnThisThread(environment, [&](const auto& channel) -> Result<CmId> {
    PORTCAP_TRY(id.MigrateTo(channel));
    return std::move(id);
  });
}

Crew& Mailbox::crew() { return room_->crew_; }

bool Mailbox::has_mail() const {
  const std::scoped_lock lock(room_->mutex_);
  return !room_->boxes_[id_.number()].empty();
}

std::optional<CmEvent> Mailbox::Take() {
  const std::scoped_lock lock(room_->mutex_);
  std::vector<CmEvent>& box = room_->boxes_[id_.number()];
  if (box.empty()) return std::nullopt;
  CmEvent event = std::move(box.front());
  box.erase(box.begin());
  if (box.empty()) box.shrink_to_fit();  // Most connections are idle, and there may be many.
  return event;
}

Result<void> Mailbox::Attend() {
  if (room_->IsOurs()) return {};
  return MoveTo(PORTCAP_TRY(commons_->RoomOfThisThread(room_->source_, Duration::zero())));
}

Result<void> Mailbox::Seclude() {
  if (!room_->reader_) return {};
  return MoveTo(PORTCAP_TRY(OpenMailroom(room_->source_, false)));
}

Result<void> Mailbox::MoveTo(std::shared_ptr<Mailroom> room) {
  {
    const std::scoped_lock lock(room_->mutex_, room->mutex_);
    Result<void> moved = id_.MigrateTo(room->channel_);
    if (!moved) {
      if (moved.error().os_error != ENXIO) return moved;
      // An id whose device is gone cannot move. The event that says so is another's to fetch.
      room_->boxes_[id_.number()].push_back({CmEventType::kDeviceRemoval, id_.number()});
      return {};
    }
    room->boxes_.insert(room_->boxes_.extract(id_.number()));
  }
  room_ = std::move(room);
  return {};
}

Result<bool> Mailbox::Fetch(std::span<Mailbox* const> boxes) {
  for (Mailbox* box : boxes) PORTCAP_TRY(box->Attend());
  const Mailroom* fetched = nullptr;
  for (const Mailbox* box : boxes) {
    Mailroom& room = *box->room_;
    if (std::exchange(fetched, &room) != &room && room.IsOurs()) PORTCAP_TRY(room.Fetch());
  }
  return std::ranges::any_of(boxes, &Mailbox::has_mail);
}

}  // namespace portcap
