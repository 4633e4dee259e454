// A key-value store for many clients. Each request is carried out once, whichever cables are
// pulled.
//
//   kv --listen [ADDRESS]:PORT
//   kv ADDRESS:PORT[,ADDRESS:PORT...]    takes lines such as "set KEY VALUE", "add KEY MORE" and
//   "get KEY"

#include <iostream>
#include <map>
#include <sstream>
#include <string>

#include "portcap/base/printable.h"
#include "portcap/consumer/messenger.h"

using namespace portcap;

static std::string Answer(std::map<std::string, std::string>& store, std::string_view request) {
  std::istringstream words{std::string(request)};
  std::string verb;
  std::string key;
  std::string value;
  std::getline(words >> verb >> key >> std::ws, value);
  if (verb == "set") return store[key] = value;
  if (verb == "add") return store[key] += value;
  if (verb != "get") return "error: use set, add or get";
  return store.contains(key) ? store[key] : "error: no such key";
}

static Result<void> Serve(std::string_view local) {
  Messenger messenger = PORTCAP_TRY(Messenger::Listen(local, {.max_message_size = 1 << 20}));
  std::map<std::string, std::string> store;
  while (true) {
    const SessionEvent event = PORTCAP_TRY(messenger.AwaitEvent());
    if (!event.result) std::cerr << Printable(event.result.error().cause) << '\n';
    if (event.kind == SessionEvent::Kind::kPeerClosed) event.session.Shutdown();
    if (event.kind != SessionEvent::Kind::kMessage) continue;
    // A client that leaves its answers unread must not hold up the others.
    if (!event.session.Send(Answer(store, event.message.text()), Duration::zero()))
      event.session.Abort();
  }
}

static Result<void> Ask(std::string_view server) {
  Messenger messenger = PORTCAP_TRY(Messenger::Create());
  const Session session = PORTCAP_TRY(messenger.Connect(server));
  for (std::string line; std::getline(std::cin, line);) {
    PORTCAP_TRY(session.Send(line));
    const std::optional<Message> answer = PORTCAP_TRY(session.Receive());
    if (!answer) return Error{ErrorCode::kDisconnected, "the server has closed", "ask again later"};
    std::cout << Printable(answer->text()) << '\n' << std::flush;
  }
  return session.Close();
}

int main(int argc, char** argv) try {
  const bool listens = argc == 3 && std::string_view(argv[1]) == "--listen";
  if (!listens && argc != 2) {
    std::cerr << "usage: kv --listen [ADDRESS]:PORT, or kv ADDRESS:PORT[,ADDRESS:PORT...]\n";
    return 2;
  }
  const Result<void> done = listens ? Serve(argv[2]) : Ask(argv[1]);
  if (done) return 0;
  std::cerr << Printable(done.error().cause) << '\n' << done.error().remedy << '\n';
  return 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
