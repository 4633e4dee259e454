// Clients write text straight into a server's memory. Each takes its place there with an atomic.
//
//   upload --listen [ADDRESS]:PORT
//   upload ADDRESS:PORT TEXT

#include <cstdint>
#include <iostream>

#include "portcap/base/printable.h"
#include "portcap/consumer/messenger.h"

using namespace portcap;

// The board starts with the number of bytes of text that follow.
constexpr std::size_t kCounterSize = sizeof(std::uint64_t);

static Result<void> Greet(const Session& client, const Buffer& board) {
  const Region region = PORTCAP_TRY(client.Expose(board, Access::kAtomic));
  return client.Send(region.Encode());
}

static Result<void> Serve(std::string_view local) {
  const Buffer board(1 << 20, Access::kAtomic);
  Messenger messenger = PORTCAP_TRY(Messenger::Listen(local));
  while (true) {
    const SessionEvent event = PORTCAP_TRY(messenger.AwaitEvent());
    if (event.kind == SessionEvent::Kind::kOpened && !Greet(event.session, board))
      event.session.Abort();
    if (event.kind == SessionEvent::Kind::kPeerClosed) event.session.Shutdown();
    if (event.kind != SessionEvent::Kind::kMessage) continue;
    std::cout << Printable(TextOf(board.bytes().subspan(kCounterSize))) << '\n' << std::flush;
  }
}

static Result<void> Upload(std::string_view server, std::string_view text) {
  const Buffer source = Buffer::BorrowReadOnly(std::as_bytes(std::span(text)));
  const Buffer used(kCounterSize);
  const Session session = PORTCAP_TRY(PORTCAP_TRY(Messenger::Create()).Connect(server));
  const Message greeting = PORTCAP_TRY(session.Receive()).value_or(Message());

  const Region board = PORTCAP_TRY(Region::Decode(greeting.bytes()));
  PORTCAP_TRY(session.Transfer({Operation::FetchAdd(used, board, 0, text.size())}));
  const std::uint64_t offset = kCounterSize + Load<std::uint64_t>(used.bytes());
  PORTCAP_TRY(session.Transfer({Operation::Write(source, board, offset)}, ToBytes("written")));
  return session.Close();
}

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: upload --listen [ADDRESS]:PORT, or upload ADDRESS:PORT TEXT\n";
    return 2;
  }
  const Result<void> done =
      std::string_view(argv[1]) == "--listen" ? Serve(argv[2]) : Upload(argv[1], argv[2]);
  if (done) return 0;
  std::cerr << Printable(done.error().cause) << '\n' << done.error().remedy << '\n';
  return 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
