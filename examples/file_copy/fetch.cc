// fetch_file ADDRESS:PORT[,ADDRESS:PORT...] >FILE
//
// Copies a file by RDMA READ. When a fabric is lost, it goes on from where it was over the next.

#include <endian.h>

#include <iostream>

#include "offer.h"
#include "portcap/consumer/connect.h"

using namespace portcap;
using namespace std::chrono_literals;

namespace {

constexpr std::size_t kChunk = 128 << 10;
constexpr int kMostFailuresInARow = 5;

class Copy {
 public:
  // Until the file ends or the connection does.
  Result<void> ContinueOver(Connection& connection) {
    std::cerr << "from byte " << copied_ << " over " << connection.path().port.Name() << '\n';
    PORTCAP_TRY(connection.PostReceive(message_));
    PORTCAP_TRY(connection.PostSend({}));
    for (int requests = 2; requests > 0; --requests) PORTCAP_TRY(connection.AwaitCompletion());
    offer_ = Load<Offer>(message_.bytes());
    const RemoteRegion file = PORTCAP_TRY(RemoteRegion::Decode(offer_.file));

    while (copied_ < file.size()) {
      const std::size_t length = std::min(kChunk, file.size() - copied_);
      const RemoteRegion from = PORTCAP_TRY(file.slice(copied_, length));
      PORTCAP_TRY(connection.PostRead(chunk_.first(length), from));
      PORTCAP_TRY(connection.AwaitCompletion());
      checksum_.Add(chunk_.bytes().first(length));
      std::cout << std::string_view(reinterpret_cast<const char*>(chunk_.bytes().data()), length);
      copied_ += length;
    }
    return {};
  }

  std::uint64_t copied() const { return copied_; }
  bool intact() const { return checksum_.value() == be64toh(offer_.checksum); }

 private:
  Buffer message_{sizeof(Offer)};  // Both are registered by each new connection as they are used.
  Buffer chunk_{kChunk};
  Offer offer_{};
  Checksum checksum_;
  std::uint64_t copied_ = 0;
};

Result<void> Fetch(std::string_view peer) {
  ConnectionOptions options;
  options.retries = {.count = 3, .ack_timeout = 500ms};
  options.stagger = 3s;  // For a long copy, the best fabric is worth a wait.

  Copy copy;
  Connection connection = PORTCAP_TRY(Connect(peer, options));
  for (int failures = 0;;) {
    const std::uint64_t before = copy.copied();
    Result<void> finished = copy.ContinueOver(connection);
    if (finished) break;
    failures = copy.copied() > before ? 1 : failures + 1;
    if (failures == kMostFailuresInARow) return finished;
    std::cerr << finished.error().cause << '\n';
    // All that it has sent is an empty message, which does no harm if it arrives late.
    connection = PORTCAP_TRY(connection.Reconnect(30s, LateRequests::kAccept));
  }
  if (!std::cout.flush()) return SystemError("write the copy", errno);
  if (copy.intact()) return {};
  return Error{ErrorCode::kWrongResult, "the copy's checksum is wrong", "fetch it again"};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: fetch_file ADDRESS:PORT[,ADDRESS:PORT...] >FILE\n";
    return 2;
  }
  const Result<void> done = Fetch(argv[1]);
  if (!done) std::cerr << done.error().cause << '\n' << done.error().remedy << '\n';
  return done ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
