#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "portcap/base/rng.h"
#include "portcap/consumer/messaging/context.h"
#include "portcap/consumer/messaging/rail.h"
#include "portcap/consumer/messaging/rail_plan.h"

namespace portcap::messaging {

// A connection that has become a rail's at both ends.
struct NewRail {
  Rail::Identity identity;
  Connection connection;
  std::unique_ptr<FrameQueue> frames;
};

// The side that opened a session makes all its rails: the first to the addresses that the program
// gave, and then one for each pair of ports, again and again until it works.
class RailDialer {
 public:
  // The context and the tags must outlive it.
  RailDialer(const Context& context, Tags& tags, std::string peer, Duration timeout);

  // Known from the first rail on.
  const std::optional<std::uint64_t>& peer_max_message_size() const {
    return peer_max_message_size_;
  }
  const std::optional<Error>& last_failure() const { return last_failure_; }

  // Starts the attempts that are due. Gives when to call it again.
  TimePoint Advance(const Rails& rails);

  // The attempt with that tag may have got further. A failure is the end of the session.
  Result<std::optional<NewRail>> OnReady(std::uint64_t tag, const Rails& rails);

  void OnAddresses(const std::vector<ListenAddress>& addresses);
  void OnHostChanged() { Replan(); }
  void OnRailLost(const Rail& rail, bool was_last);

 private:
  struct Dial {
    std::optional<PendingConnection> pending;
    std::uint64_t tag = 0;
    std::size_t attempts = 0;
    TimePoint retry_at;
    Duration pause{};
    Duration penalty{};  // For rails that connect and then go silent.
    bool has_worked = false;
    bool peer_was_active = false;
  };

  using PairKey = std::pair<std::string, std::uint32_t>;

  void Replan();
  Dial& DialOf(const PortPair& pair) { return dials_[{pair.port, pair.peer_port}]; }
  ConnectionOptions OptionsFor(Dial& dial);
  Result<NewRail, ConnectError> TakeAnswer(Connection connection, std::uint64_t tag);
  Result<void> OnFailure(Dial& dial, const ConnectError& error, bool has_rail);

  const Context& context_;
  Tags& tags_;
  const std::string peer_;
  const Duration first_timeout_;
  const SessionKey key_ = SessionKey::Random();
  Rng jitter_{static_cast<std::uint64_t>(context_.clock().Now().time_since_epoch().count())};
  std::optional<std::uint64_t> peer_max_message_size_;
  std::optional<Error> last_failure_;

  Dial given_;  // To peer_, while there is no rail.
  std::vector<ListenAddress> addresses_;
  std::vector<PortPair> pairs_;
  std::map<PairKey, Dial> dials_;
};

}  // namespace portcap::messaging
