#pragma once

#include <termios.h>

#include <optional>
#include <thread>

#include "portcap/base/fd.h"

namespace portcap::lab {

// While it lives, joins our stdin and stdout to a guest's terminal. Keys such as Ctrl-C go to the
// guest. Input is held back until the guest has printed something, as it would be lost before.
class TerminalRelay {
 public:
  explicit TerminalRelay(Fd guest);
  TerminalRelay(TerminalRelay&&) = delete;
  ~TerminalRelay();

 private:
  void Relay() const;

  const Fd guest_;
  std::optional<termios> saved_;
  std::thread thread_;
};

}  // namespace portcap::lab
