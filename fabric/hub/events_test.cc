#include "portcap/addr/port_events.h"
#include "portcap/base/blocking_io.h"
#include "portcap/fabric/file/file.h"
#include "portcap/fabric/hub/test_process.h"

namespace portcap::fabric {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using enum Change::Kind;

// The parameter says whether the host is seen through a hub, as by a process, or directly.
class FabricEventsTest : public testing::TestWithParam<bool> {
 protected:
  void Apply(Change::Kind kind, const std::string& target) {
    Must(fabric_.Apply({kind, "a", target}));
  }

  std::vector<std::string> Take() {
    std::vector<std::string> lines;
    while (const Result<PortEvent> event = events_.Next(0s)) {
      lines.push_back(std::string(NameOf(event->type)) + " " + event->Name());
    }
    return lines;
  }

  Fabric fabric_ = Must(Fabric::Start(BuiltinFabric(), Fabric::Pace::kRealTime));
  const std::shared_ptr<Hub> hub_ = Must(Hub::Start(fabric_));
  const std::shared_ptr<HostSource> source_ =
      GetParam() ? Must(Attachment::Open(Must(hub_->Connect()), "a"))->host_source()
                 : Must(fabric_.SourceOf("a"));
  PortEvents events_ = Must(PortEvents::Open(source_));
};

TEST_P(FabricEventsTest, ALatchIsSetOnlyByAChangeOfItsOwnHost) {
  const auto latch = Must(source_->NextChange());
  Must(fabric_.Apply({kPortDown, "b", "mixed0/1"}));
  Apply(kPortUp, "mixed0/1");
  Must(source_->Current());
  EXPECT_FALSE(latch->IsSet());
  Apply(kPortDown, "mixed0/1");
  EXPECT_TRUE(Must(WaitReadable({latch->fd()}, Deadline(30s))));
  EXPECT_FALSE(Must(source_->NextChange())->IsSet());
}

TEST_P(FabricEventsTest, NoChangeIsLostWhileNobodyReads) {
  Apply(kPortDown, "mixed0/1");
  Apply(kPortUp, "mixed0/1");
  Apply(kRemoveDevice, "iwarp0");
  Apply(kRestoreDevice, "iwarp0");
  EXPECT_THAT(Take(),
              ElementsAre("port_down mixed0/1", "lid_changed mixed0/1", "lid_changed mixed0/1",
                          "port_up mixed0/1", "port_down iwarp0/1", "device_removed iwarp0",
                          "device_added iwarp0", "port_up iwarp0/1"));
}

TEST_P(FabricEventsTest, TheCarrierOfEachNetdevFollowsItsPort) {
  for (const bool up : {false, true}) {
    Apply(up ? kPortUp : kPortDown, "mixed0/1");
    const auto host = Must(source_->Current());
    for (const Link& link : host->links) {
      EXPECT_EQ(link.carrier, up || link.arp_type != ArpType::kInfiniBand) << link.name;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, FabricEventsTest, testing::Bool());

}  // namespace
}  // namespace portcap::fabric
