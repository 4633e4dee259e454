#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <random>
#include <string>

#include "portcap/base/text.h"
#include "portcap/tests/differential/record.h"
#include "portcap/tests/differential/rig.h"
#include "portcap/tests/differential/script.h"

namespace portcap::differential {

// Makes up a sequence. It follows each id's progress, so that most steps take one further; the
// others are any command on any id.
class Generator {
 public:
  Generator(const Rig& rig, std::uint64_t seed);

  Step Next();
  void Observe(const Step& step, const Outcome& outcome);

 private:
  enum class Stage {
    kIdle,
    kBound,
    kListening,
    kWaiting,  // For a lookup's event.
    kAddressed,
    kRouted,
    kConnecting,
    kAnswered,
    kRequested,
    kAccepted,
    kConnected,
    kOver,
  };

  struct Id {
    Stage stage = Stage::kIdle;
    std::string kind;   // The arguments of its creation.
    std::string place;  // Where a listener is reached.
    std::string port;   // Its own, if it chose one.
    std::string peer;
    std::string peer_port;
    std::string address = "any";  // That it was bound to.
    std::string listens_at;
    std::string loopback;  // Its source, if that may be one.
    bool serves = false;
    bool has_tried_ip = false;
    bool routed = false;
    bool refused = false;
    std::uint64_t channel = 1;
  };

  using Choices = std::initializer_list<std::string_view>;

  bool Chance(unsigned percent) { return random_() % 100 < percent; }
  std::string Pick(Choices choices);
  std::string Maybe(unsigned percent, std::string_view key, Choices values);

  std::string Propose();
  std::string Create();
  std::string Advance(const std::string& name, const Id& id);
  std::string Meddle(const std::string& name);
  std::string Bind(const std::string& name, bool wild);
  std::string Resolve(const std::string& name, bool wild);
  std::string Join(const std::string& name);
  std::string Option(const std::string& name);
  std::string Parameters();
  std::string AnyAddress();
  std::string IbDetails();
  bool GetsNoAnswer(const Id& id) const;
  bool SharesPortWithIp(std::string_view place) const;
  bool CanConnect(const Id& id) const;
  bool IsSafe(const Step& step) const;

  static void ObserveAttempt(const Step& step, Id& id);
  void ObserveSuccess(const Step& step);
  void ObserveAddresses(const Step& step, Id& id);
  void ObserveEvent(const Record& record);

  const Rig& rig_;
  std::mt19937_64 random_;
  std::string usual_kind_;
  std::string usual_address_;
  std::map<std::string, Id> ids_;
  std::vector<std::string> groups_;
  unsigned names_ = 0;
  bool holding_ = false;
};

}  // namespace portcap::differential
