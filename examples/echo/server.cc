// echo_server [[ADDRESS]:PORT]

#include <cstdio>
#include <iostream>
#include <thread>

#include "portcap/consumer/listener.h"

using namespace portcap;

// Until the client has gone. It sends no more until it has the echo.
static Result<void> Serve(Request request) {
  Buffer inbox(4096);
  Buffer outbox(4096);
  const auto receive = [&](Connection& connection) { return connection.PostReceive(inbox); };
  Connection connection = PORTCAP_TRY(std::move(request).Accept({.prepare = receive}));
  std::size_t length = PORTCAP_TRY(connection.AwaitCompletion()).byte_len;
  while (true) {
    std::swap(inbox, outbox);  // A buffer serves one request at a time.
    PORTCAP_TRY(receive(connection));
    PORTCAP_TRY(connection.PostSend(outbox.first(length)));
    for (int requests = 2; requests > 0; --requests) {
      const ibv_wc done = PORTCAP_TRY(connection.AwaitCompletion());
      if (done.opcode == IBV_WC_RECV) length = done.byte_len;
    }
  }
}

int main(int argc, char** argv) try {
  Result<Listener> listener = Listener::Open(argc > 1 ? argv[1] : ":7471");
  while (listener) {
    std::thread([request = listener->AwaitRequest()]() mutable {
      const Result<void> served = request ? Serve(std::move(*request)) : request.error();
      std::fputs((served.error().cause + '\n').c_str(), stderr);
    }).detach();
  }
  std::cerr << listener.error().cause << '\n' << listener.error().remedy << '\n';
  return 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
