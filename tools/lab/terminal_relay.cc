#include "portcap/tools/lab/terminal_relay.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "portcap/base/blocking_io.h"

namespace portcap::lab {

TerminalRelay::TerminalRelay(Fd guest) : guest_(std::move(guest)) {
  if (termios settings{}; tcgetattr(STDIN_FILENO, &settings) == 0) {
    saved_ = settings;
    cfmakeraw(&settings);
    tcsetattr(STDIN_FILENO, TCSADRAIN, &settings);
  }
  thread_ = std::thread(&TerminalRelay::Relay, this);
}

TerminalRelay::~TerminalRelay() {
  shutdown(guest_.get(), SHUT_RDWR);  // What is queued can still be read.
  thread_.join();
  if (saved_) tcsetattr(STDIN_FILENO, TCSADRAIN, &*saved_);
}

void TerminalRelay::Relay() const {
  bool guest_spoke = false;
  bool input_ended = false;
  std::array<char, 4096> buffer;
  while (true) {
    const int input = guest_spoke && !input_ended ? STDIN_FILENO : -1;
    const int ready =
        WaitReadable({guest_.get(), input}, Deadline(kForever)).value_or({}).value_or(-1);
    const ssize_t count = TEMP_FAILURE_RETRY(read(ready, buffer.data(), buffer.size()));
    std::string_view bytes(buffer.data(), count > 0 ? static_cast<std::size_t>(count) : 0);
    if (ready != STDIN_FILENO) {
      if (bytes.empty() || !WriteAll(STDOUT_FILENO, bytes, "the output")) return;
      guest_spoke = true;
      continue;
    }
    // A terminal cannot carry the end of a file.
    input_ended = bytes.empty();
    if (input_ended) bytes = "\nexit\n";
    send(guest_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }
}

}  // namespace portcap::lab
