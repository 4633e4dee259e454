#include "portcap/consumer/messaging/rail_acceptor.h"

namespace portcap::messaging {

void Reject(Request request, Hello::Kind why) {
  // It fails only if the peer has gone.
  std::ignore = std::move(request).Reject(Hello{.kind = why}.Encode());
}

void RailAcceptor::Accept(Request request, const Rails& rails) {
  // Rails that the peer has dropped may still be here, beside their replacements.
  if (rails.size() + handshakes_.size() >= 2 * kMaxRails) {
    return Reject(std::move(request), Hello::Kind::kTooManyRails);
  }
  const Rail::Identity identity{++last_rail_, tags_.Next()};
  auto frames = std::make_unique<FrameQueue>(/*connects=*/false);
  ConnectionOptions options = RailOptions(context_.options);
  options.private_data = Hello{.kind = Hello::Kind::kAccepted,
                               .rail = identity.id,
                               .max_message_size = context_.options.max_message_size}
                             .Encode();
  options.prepare = [queue = frames.get()](Connection& connection) {
    return queue->Start(connection);
  };
  options.group = context_.group;
  options.group_tag = identity.tag;
  Result<PendingConnection, ConnectError> pending = std::move(request).StartAccept(options);
  if (pending) handshakes_.push_back({identity, std::move(frames), *std::move(pending)});
}

std::optional<NewRail> RailAcceptor::OnReady(std::uint64_t tag) {
  const auto handshake =
      std::ranges::find(handshakes_, tag, [](const Handshake& each) { return each.identity.tag; });
  if (handshake == handshakes_.end()) return std::nullopt;
  Result<std::optional<Connection>, ConnectError> progress = handshake->pending.Poll();
  if (progress && !*progress) return std::nullopt;
  std::optional<NewRail> rail;
  if (progress) rail = {handshake->identity, **std::move(progress), std::move(handshake->frames)};
  handshakes_.erase(handshake);
  return rail;
}

void RailAcceptor::Abandon(std::uint32_t rail) {
  handshakes_.remove_if([&](const Handshake& handshake) { return handshake.identity.id == rail; });
}

}  // namespace portcap::messaging
