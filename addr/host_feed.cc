#include "portcap/addr/host_feed.h"

#include <algorithm>

#include "portcap/capabilities/diff.h"

namespace portcap {

std::shared_ptr<const Host> HostFeed::host() const {
  const std::scoped_lock lock(mutex_);
  return host_;
}

std::vector<PortEvent> HostFeed::Publish(std::shared_ptr<const Host> now,
                                         std::span<const PortReport> reports) {
  const std::scoped_lock lock(mutex_);
  std::vector<PortEvent> events;
  if (host_) {
    events = DiffPorts({host_->table, host_->links}, {now->table, now->links}, reports);
    if (events.empty() && *host_ == *now) return events;
  }
  host_ = std::move(now);
  changes_.push_back({host_, events});
  // Only one who holds a Host can ask what came after it.
  std::erase_if(changes_, [](const Change& change) {
    return change.events.empty() && change.result.expired();
  });
  while (changes_.front().result.expired() || changes_.size() > kChangesRemembered) {
    changes_.pop_front();
  }
  if (next_) std::exchange(next_, nullptr)->Set();
  return events;
}

Result<std::shared_ptr<const Latch>> HostFeed::NextChange() {
  const std::scoped_lock lock(mutex_);
  if (!next_) next_ = PORTCAP_TRY(Latch::Create());
  return next_;
}

std::optional<std::vector<PortEvent>> HostFeed::EventsBetween(
    const std::shared_ptr<const Host>& before, const std::shared_ptr<const Host>& after) const {
  const std::scoped_lock lock(mutex_);
  const auto result = [](const Change& change) { return change.result.lock(); };
  auto at = std::ranges::find(changes_, before, result);
  const auto last = std::ranges::find(at, changes_.end(), after, result);
  if (last == changes_.end()) return std::nullopt;
  std::vector<PortEvent> events;
  while (at++ != last) events.insert(events.end(), at->events.begin(), at->events.end());
  return events;
}

}  // namespace portcap
