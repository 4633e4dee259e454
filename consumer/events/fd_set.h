#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "portcap/base/result.h"

namespace portcap {

// Descriptors, which the set keeps open. One has to leave a poller before it closes: if a forked
// child has a copy, epoll goes on reporting it, and it can no longer be removed.
class FdSet {
 public:
  // Closes the descriptor when its last copy goes.
  using Owner = std::shared_ptr<const void>;

  std::span<const int> numbers() const { return numbers_; }

  // Ignores a negative one. One that is sure to outlast its use needs no owner.
  void Add(int fd, Owner owner = nullptr) {
    if (fd < 0 || Has(fd)) return;
    numbers_.push_back(fd);
    owners_.push_back(std::move(owner));
  }

  // Keeps the room.
  void Clear() {
    numbers_.clear();
    owners_.clear();
  }

  // Becomes `wanted`, and tells of each descriptor that comes or goes while it is open. One that
  // `watch` fails for stays out, so the next call tries again.
  template <typename Watch, typename Unwatch>
  Result<void> Update(const FdSet& wanted, Watch watch, Unwatch unwatch) {
    for (auto fd = numbers_.begin(); fd != numbers_.end();) {
      if (wanted.Has(*fd)) {
        ++fd;
        continue;
      }
      unwatch(*fd);
      owners_.erase(owners_.begin() + (fd - numbers_.begin()));
      fd = numbers_.erase(fd);
    }
    for (std::size_t i = 0; i < wanted.numbers_.size(); ++i) {
      if (Has(wanted.numbers_[i])) continue;
      PORTCAP_TRY(watch(wanted.numbers_[i]));
      Add(wanted.numbers_[i], wanted.owners_[i]);
    }
    return {};
  }

 private:
  bool Has(int fd) const { return std::ranges::find(numbers_, fd) != numbers_.end(); }

  std::vector<int> numbers_;
  std::vector<Owner> owners_;  // In the same order.
};

}  // namespace portcap
