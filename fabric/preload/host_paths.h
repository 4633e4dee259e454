#pragma once

#include <optional>
#include <string>

namespace portcap::fabric::preload {

// A path, or the file that stands for it if each simulated host has its own: a device node, or the
// boot id. Any other path costs two comparisons.
class HostPath {
 public:
  explicit HostPath(const char* path);

  const char* get() const { return substitute_ ? substitute_->c_str() : path_; }

 private:
  const char* path_;
  std::optional<std::string> substitute_;
};

}  // namespace portcap::fabric::preload
