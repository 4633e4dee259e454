#pragma once

#include <optional>
#include <string>

namespace portcap::fabric::preload {

// A path, or the file that stands for it if each simulated host has its own, and no mount shows the
// process's. Any other path costs a few comparisons.
class HostPath {
 public:
  explicit HostPath(const char* path);

  const char* get() const { return substitute_ ? substitute_->c_str() : path_; }
  bool is_cm() const { return is_cm_; }  // It is /dev/infiniband/rdma_cm.

 private:
  const char* path_;
  bool is_cm_ = false;
  std::optional<std::string> substitute_;
};

}  // namespace portcap::fabric::preload
