#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "portcap/base/fd.h"
#include "portcap/base/result.h"

// How a process comes to be on a simulated host.
namespace portcap::fabric::host {

// Keeps a host's namespaces in being.
class Namespaces {
 public:
  static constexpr std::size_t kCount = 6;

  // Those of the calling thread.
  static Result<Namespaces> Open();

  // Takes over what descriptors() gave.
  explicit Namespaces(const std::array<int, kCount>& descriptors);
  std::array<int, kCount> descriptors() const;

  int network() const { return network_.get(); }

  // Moves the calling thread there, and keeps its working directory. Returns 0 or an errno. It does
  // not allocate, so it may come between fork and exec.
  int Enter() const;

 private:
  Fd user_, network_, uts_, mount_;
  Fd root_;   // Entering a mount namespace would otherwise undo a chroot.
  Fd start_;  // The directory in which the run started, whose path may be closed to the user.
};

// Lets the programs that this thread starts enter hosts, although they are not root. For one that
// has just entered a user namespace, in which alone those rights hold. Returns 0 or an errno.
int PassOnRightToEnter();

// The calling thread's. 0 if it cannot be read.
std::uint64_t NetworkNamespaceId();

// `sim exec` pins a process and all that it starts to a host, by its place in the description.
// It is false if a hard limit on file locks leaves no room for the pin.
bool PinToHost(std::optional<std::size_t> place);
std::optional<std::size_t> PinnedHost();

}  // namespace portcap::fabric::host
