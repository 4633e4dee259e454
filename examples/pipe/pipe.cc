// Sends a stream over every fabric that joins two hosts. Each side exits 0 only if all of it
// arrived.
//
//   pipe --listen [ADDRESS]:PORT >FILE
//   pipe ADDRESS:PORT[,ADDRESS:PORT...] <FILE

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <iostream>
#include <vector>

#include "portcap/base/printable.h"
#include "portcap/consumer/messenger.h"

using namespace portcap;

static void ShowRails(const Session& session) {
  for (const RailStatus& rail : session.status().rails) {
    std::cerr << Printable(rail.port) << " with " << ToString(rail.peer) << ": "
              << rail.bytes_received << " bytes received, " << rail.failures << " failures\n";
  }
}

static Result<void> ReceiveStream(std::string_view local) {
  // The messenger goes at once, so a second sender is rejected.
  const Session session = PORTCAP_TRY(PORTCAP_TRY(Messenger::Listen(local)).Accept());
  while (const std::optional<Message> message = PORTCAP_TRY(session.Receive())) {
    const ByteView bytes = message->bytes();
    // Before the next Receive, which may tell the sender that all is well.
    if (std::fwrite(bytes.data(), 1, bytes.size(), stdout) != bytes.size() ||
        std::fflush(stdout) != 0) {
      return SystemError("write to stdout", errno);
    }
  }
  ShowRails(session);
  return session.Close();
}

static Result<void> SendStream(std::string_view peer) {
  Messenger messenger = PORTCAP_TRY(Messenger::Create());
  const Session session = PORTCAP_TRY(messenger.Connect(peer));
  fcntl(STDIN_FILENO, F_SETPIPE_SZ, 1 << 20);  // Only large messages use all rails.
  std::vector<std::byte> block(4 << 20);
  while (const ssize_t size = read(STDIN_FILENO, block.data(), block.size())) {
    if (size < 0) return SystemError("read stdin", errno);
    PORTCAP_TRY(session.Send(std::span(block).first(static_cast<std::size_t>(size))));
  }
  return session.Close();
}

int main(int argc, char** argv) try {
  const std::vector<std::string_view> arguments(argv + 1, argv + argc);
  const bool listens = arguments.size() == 2 && arguments[0] == "--listen";
  if (!listens && (arguments.size() != 1 || arguments[0].starts_with('-'))) {
    std::cerr << "usage: pipe --listen [ADDRESS]:PORT, or pipe ADDRESS:PORT[,ADDRESS:PORT...]\n";
    return 2;
  }
  std::signal(SIGPIPE, SIG_IGN);  // So that the sender is told when stdout is closed.
  const Result<void> done = listens ? ReceiveStream(arguments[1]) : SendStream(arguments[0]);
  if (done) return 0;
  std::cerr << Printable(done.error().cause) << '\n' << done.error().remedy << '\n';
  return 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
