#pragma once

#include <map>
#include <memory>
#include <string>

#include "portcap/tests/differential/aliases.h"
#include "portcap/tests/differential/record.h"
#include "portcap/tests/differential/request.h"
#include "portcap/tests/differential/side.h"

namespace portcap::differential {

// Plays a sequence's steps on one side.
class Player : private Names {
 public:
  // It waits this long for an event that is expected and has not come.
  Player(const Rig& rig, std::unique_ptr<Side> side, Duration timeout = {});
  ~Player() override;

  // `expected` is the other side's outcome, if that has played already.
  Outcome Play(const Step& step, const Outcome& expected = {});

 private:
  // An id, or a multicast group.
  struct Held {
    std::uint32_t number = 0;
    std::uint64_t channel = 0;
    std::string owner;  // Of a group.
    bool datagram = false;
    bool connects = false;
    std::uint32_t timewait_exits = 0;
    std::optional<std::size_t> gone_at;  // The step.
  };

  std::uint32_t Id(std::string_view name) override;
  std::uint32_t Handle(std::uint64_t channel) override;
  std::uint16_t PortNumber(std::string_view name) override;
  Bytes RouteOf(std::string_view name) override;
  std::uint32_t QpNumber(std::string_view name) override;
  std::uint64_t NewUid() override { return steps_; }

  Held& Find(std::string_view name);
  Channel& ChannelAt(std::uint64_t channel);
  Bytes Peek(std::string_view verb, std::string_view name);
  PortPair PortsOf(std::string_view name);

  bool Arrange(const Step& step);  // False if the step is a command.
  Outcome Command(const Step& step, const Outcome& expected);
  Record Execute(const Step& step);
  void NoteReply(const Step& step, Record& record);
  void NoteEvent(Record& record);
  void Retire(const std::function<bool(const std::string&, const Held&)>& which);

  bool SetAside(const Record& record);
  void ReadEvents(Outcome& outcome);
  void WaitUntil(const std::function<bool()>& done);

  const Rig& rig_;
  const std::unique_ptr<Side> side_;
  Duration timeout_;
  Aliases aliases_;
  std::map<std::string, std::shared_ptr<const std::uint32_t>, std::less<>> qps_;
  std::map<std::uint64_t, std::unique_ptr<Channel>> channels_;
  std::map<std::string, Held, std::less<>> held_;
  Outcome timewait_exits_;
  std::size_t steps_ = 0;
  std::size_t requests_ = 0;
  bool holding_ = false;
};

}  // namespace portcap::differential
