// echo_client HOST:PORT TEXT

#include <iostream>

#include "portcap/consumer/connect.h"

using namespace portcap;

static Result<void> Echo(std::string_view peer, std::string_view text) {
  const Buffer message = Buffer::BorrowReadOnly(std::as_bytes(std::span(text)));
  const Buffer reply(text.size());
  Connection connection = PORTCAP_TRY(Connect(peer));
  PORTCAP_TRY(connection.PostReceive(reply));
  PORTCAP_TRY(connection.PostSend(message));
  for (int requests = 2; requests > 0; --requests) PORTCAP_TRY(connection.AwaitCompletion());
  std::cout << TextOf(reply.bytes()) << '\n';
  return connection.Disconnect();
}

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: echo_client HOST:PORT TEXT\n";
    return 2;
  }
  const Result<void> done = Echo(argv[1], argv[2]);
  if (!done) std::cerr << done.error().cause << '\n' << done.error().remedy << '\n';
  return done ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
