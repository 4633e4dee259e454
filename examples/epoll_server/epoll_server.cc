// epoll_server [[ADDRESS]:PORT]
//
// An echo server for any number of clients on one thread, in an event loop of its own.

#include <sys/epoll.h>

#include <iostream>
#include <map>
#include <variant>

#include "portcap/consumer/listener.h"

using namespace portcap;

namespace {

constexpr std::size_t kLongestMessage = 4096;

struct Client {
  Buffer inbox;
  Buffer outbox;
  std::variant<PendingConnection, Connection> link;  // Both have the same descriptor.
  int in_flight = 1;
  std::size_t length = 0;  // Of the latest message.
};

// Does all that can be done for now. Fails when the client has left, or is found to be dead.
Result<void> Serve(Client& client) {
  if (auto* pending = std::get_if<PendingConnection>(&client.link)) {
    std::optional<Connection> connection = PORTCAP_TRY(pending->Poll());
    if (!connection) return {};
    client.link = *std::move(connection);
  }
  auto& connection = std::get<Connection>(client.link);
  while (const std::optional<ibv_wc> done = PORTCAP_TRY(connection.PollCompletion())) {
    if (done->opcode == IBV_WC_RECV) client.length = done->byte_len;
    if (--client.in_flight > 0) continue;
    std::swap(client.inbox, client.outbox);  // A buffer serves one request at a time.
    PORTCAP_TRY(connection.PostReceive(client.inbox));
    PORTCAP_TRY(connection.PostSend(client.outbox.first(client.length)));
    client.in_flight = 2;
  }
  return {};
}

class Server {
 public:
  Result<void> Run(std::string_view local) {
    Listener listener = PORTCAP_TRY(Listener::Open(local));
    PORTCAP_TRY(Watch(PORTCAP_TRY(listener.fd())));
    while (true) {
      epoll_event event{};
      if (epoll_wait(epoll_, &event, 1, -1) < 1) continue;
      const auto client = clients_.find(event.data.fd);
      const Result<void> done = client == clients_.end() ? Admit(listener) : Serve(client->second);
      if (done) continue;
      std::cerr << done.error().cause << '\n';
      if (client != clients_.end()) clients_.erase(client);
    }
  }

 private:
  Result<void> Admit(Listener& listener) {
    while (std::optional<Request> request = PORTCAP_TRY(listener.PollRequest())) {
      Buffer inbox(kLongestMessage);
      const auto receive = [&](Connection& connection) { return connection.PostReceive(inbox); };
      PendingConnection pending =
          PORTCAP_TRY(std::move(*request).StartAccept({.prepare = receive}));
      const int fd = PORTCAP_TRY(pending.fd());
      PORTCAP_TRY(Watch(fd));
      clients_.emplace(fd, Client{std::move(inbox), Buffer(kLongestMessage), std::move(pending)});
    }
    return {};
  }

  Result<void> Watch(int fd) const {
    epoll_event event{.events = EPOLLIN, .data = {.fd = fd}};
    if (epoll_ctl(epoll_, EPOLL_CTL_ADD, fd, &event) == 0) return {};
    return SystemError("watch a descriptor", errno);
  }

  int epoll_ = epoll_create1(EPOLL_CLOEXEC);
  std::map<int, Client> clients_;
};

}  // namespace

int main(int argc, char** argv) try {
  const Error error = Server().Run(argc > 1 ? argv[1] : ":7471").error();
  std::cerr << error.cause << '\n' << error.remedy << '\n';
  return 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
