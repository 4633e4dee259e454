// serve_file [ADDRESS]:PORT <FILE
//
// Offers a file on every fabric. Clients take it by RDMA READ, with no more work from this side.

#include <endian.h>

#include <iostream>
#include <sstream>
#include <thread>

#include "offer.h"
#include "portcap/consumer/listener.h"

using namespace portcap;

static Result<void> Serve(Request request, const Buffer& file, std::uint64_t checksum) {
  Offer offer{.checksum = htobe64(checksum), .file = RemoteRegion({}, 0).Encode()};
  const Buffer message = Buffer::Borrow(WritableBytesOf(offer));
  const auto receive = [](Connection& connection) { return connection.PostReceive({}); };
  Connection connection = PORTCAP_TRY(std::move(request).Accept({.prepare = receive}));
  if (file.size() > 0) {
    offer.file = RemoteRegion(PORTCAP_TRY(connection.Expose(file)), file.size()).Encode();
  }
  PORTCAP_TRY(connection.AwaitCompletion());
  PORTCAP_TRY(connection.PostSend(message));
  return connection.AwaitDisconnect();  // Only the client knows whether it has all of the file.
}

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: serve_file [ADDRESS]:PORT <FILE\n";
    return 2;
  }
  std::ios::sync_with_stdio(false);
  std::ostringstream contents;
  contents << std::cin.rdbuf();
  const Buffer file =
      Buffer::BorrowReadOnly(std::as_bytes(std::span(contents.view())), /*peer_may_read=*/true);
  Checksum checksum;
  checksum.Add(file.bytes());

  Result<Listener> listener = Listener::Open(argv[1]);
  while (listener) {
    std::thread([&, request = listener->AwaitRequest()]() mutable {
      const Result<void> served =
          request ? Serve(*std::move(request), file, checksum.value()) : request.error();
      if (!served) std::fputs((served.error().cause + '\n').c_str(), stderr);
    }).detach();
  }
  std::cerr << listener.error().cause << '\n' << listener.error().remedy << '\n';
  return 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
