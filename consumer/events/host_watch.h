#pragma once

#include <memory>
#include <optional>

#include "portcap/addr/host_source.h"
#include "portcap/consumer/connect/path_cache.h"
#include "portcap/consumer/events/wait_set.h"

namespace portcap {

// A host as it was last seen, and whether it has changed since. Copies go their own ways.
class HostWatch {
 public:
  static Result<HostWatch> Start(std::shared_ptr<HostSource> source);

  const Host& host() const { return *host_; }
  const std::shared_ptr<const Host>& shared_host() const { return host_; }
  bool changed() const { return next_change_ && next_change_->IsSet(); }
  bool needs_refresh() const { return unreadable_ || changed(); }

  // Rises with each change that has been seen.
  std::uint64_t generation() const { return generation_; }

  // Looks again. If the host cannot be read, it is taken to be the same.
  void Refresh();

  // Refreshes, and gives the loss of the path, if that is what happened. Otherwise it brings the
  // path's GID index up to date.
  std::optional<Error> Follow(SharedPath& path);

  void AddTo(WaitSet& wait_set) const;

 private:
  explicit HostWatch(std::shared_ptr<HostSource> source) : source_(std::move(source)) {}

  Result<void> Read();

  std::shared_ptr<HostSource> source_;
  std::shared_ptr<const Host> host_;
  std::shared_ptr<const Latch> next_change_;
  std::uint64_t generation_ = 0;
  bool unreadable_ = false;  // Then a refresh is asked for every second.
};

}  // namespace portcap
