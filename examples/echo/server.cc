// echo_server [[ADDRESS]:PORT]

#include <iostream>

#include "portcap/consumer/listener.h"

using namespace portcap;

static Result<void> Serve(Request request) {
  const Buffer message(4096);
  const auto receive = [&](Connection& connection) { return connection.PostReceive(message); };
  Connection connection = PORTCAP_TRY(std::move(request).Accept({.prepare = receive}));
  while (true) {
    const ibv_wc done = PORTCAP_TRY(connection.AwaitCompletion());
    if (done.opcode != IBV_WC_RECV) continue;
    PORTCAP_TRY(receive(connection));  // The client sends no more until it has the echo.
    PORTCAP_TRY(connection.PostSend(message.first(done.byte_len)));
  }
}

int main(int argc, char** argv) try {
  Result<Listener> listener = Listener::Open(argc > 1 ? argv[1] : ":7471");
  while (listener) {
    Result<Request> request = listener->AwaitRequest();
    std::cerr << (request ? Serve(*std::move(request)).error() : request.error()).cause << '\n';
  }
  std::cerr << listener.error().cause << '\n' << listener.error().remedy << '\n';
  return 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
