#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "portcap/fabric/description.h"

namespace portcap::fabric::host {

// The /etc/hosts of every simulated host: localhost, one Entry for each host in the description's
// order, and after an empty line their other addresses.
class HostsFile {
 public:
  struct Entry {
    std::string address;
    std::string name;
  };

  static std::string Write(const Description& description);
  explicit HostsFile(std::string_view text);

  // Null if there is none.
  const Entry* Find(std::string_view name) const;
  const Entry* At(std::size_t place) const;

 private:
  std::vector<Entry> entries_;
};

}  // namespace portcap::fabric::host
