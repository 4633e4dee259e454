#include "portcap/tools/commands/matrix/scenarios/mpa_peer.h"

#include <sys/socket.h>

#include <cerrno>

#include "portcap/addr/tcp.h"
#include "portcap/base/blocking_io.h"
#include "portcap/tools/commands/matrix/scenarios/context.h"
#include "portcap/wire/iwarp/mpa.h"

namespace portcap::matrix {

Result<MpaPeer> MpaPeer::SendRequest(const Endpoint& server) {
  MpaPeer peer(PORTCAP_TRY(ConnectByTcp(server)));
  PORTCAP_TRY(peer.Write(iwarp::Encode(iwarp::Frame{.enhancement = {{.depths = {1, 1}}}})));
  return peer;
}

Result<void> MpaPeer::AwaitReply() {
  while (!PORTCAP_TRY(iwarp::TakeFrame(unread_))) PORTCAP_TRY(Fill());
  return {};
}

Result<void> MpaPeer::Send(const iwarp::Segment& segment) const { return Write(segment.Encode()); }

Result<iwarp::Segment> MpaPeer::Receive() {
  while (unread_.size() < iwarp::kLengthSize || unread_.size() < iwarp::FpduSizeAt(unread_))
    PORTCAP_TRY(Fill());
  const auto end = unread_.begin() + static_cast<std::ptrdiff_t>(iwarp::FpduSizeAt(unread_));
  fpdu_.assign(unread_.begin(), end);
  unread_.erase(unread_.begin(), end);
  if (const std::optional<iwarp::Segment> segment = iwarp::Segment::Decode(fpdu_)) return *segment;
  return Expect(false, "each FPDU has a whole header").error();
}

Result<void> MpaPeer::Write(ByteView bytes) const {
  if (send(tcp_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes)) return {};
  return SystemError("send by TCP", errno);
}

Result<void> MpaPeer::Fill() {
  PORTCAP_TRY(Expect(IsReadable(tcp_.get(), kTimeout), "the server sends more"));
  std::array<std::byte, 16384> part{};
  const ssize_t size = recv(tcp_.get(), part.data(), part.size(), 0);
  PORTCAP_TRY(Expect(size > 0, "the server keeps the connection"));
  unread_.insert(unread_.end(), part.begin(), part.begin() + size);
  return {};
}

}  // namespace portcap::matrix
