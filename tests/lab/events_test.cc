#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <future>
#include <mutex>

#include "portcap/addr/linux/live_host.h"
#include "portcap/addr/linux/read_system.h"
#include "portcap/addr/port_events.h"
#include "portcap/capabilities/linux/notifier.h"
#include "portcap/capabilities/linux/verbs_probe.h"
#include "portcap/tests/lab/child.h"
#include "portcap/tests/lab/fixture.h"

namespace portcap::lab {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::UnorderedElementsAre;
using enum PortEventType;

const std::vector kStates{kPortUp, kPortDown, kDeviceAdded, kDeviceRemoved};

std::string Summary(const PortEvent& event) {
  return fmt::format("{} {}", NameOf(event.type), event.Name());
}

Words Take(PortEvents& events, std::size_t count) {
  Words taken;
  while (taken.size() < count) taken.push_back(Summary(Must(events.Next(kTimeout))));
  if (const Result<PortEvent> extra = events.Next(0s)) taken.push_back("also " + Summary(*extra));
  return taken;
}

class EventsTest : public LabTest {
 protected:
  PortEvents Open(PortFilter filter) { return Must(PortEvents::Open(source_, std::move(filter))); }
  Host Current() { return *Must(source_->Current()); }

  const std::shared_ptr<HostSource> source_ = LiveHostSource(MakeVerbsAccess);
};

TEST_F(EventsTest, TheCopyShowsEachChangeOnceItsCommandHasReturned) {
  const auto latch = Must(source_->NextChange());
  Ip("link add name d0 up type dummy\naddress add 192.0.2.1/24 dev d0");
  EXPECT_EQ(std::ranges::count(Current().ip->addresses, *Prefix::Parse("192.0.2.1/24"),
                               &LocalAddress::prefix),
            1);
  EXPECT_TRUE(latch->IsSet());
  Shell("rdma link add rxe0 type rxe netdev d0");
  EXPECT_NE(FindPort(Current().table, "rxe0/1"), nullptr);
  Ip("route add 198.51.100.0/24 via 192.0.2.9");
  EXPECT_EQ(std::ranges::count(Current().ip->routes, *Prefix::Parse("198.51.100.0/24"), &Route::to),
            1);
  Shell("rdma dev set rxe0 name renamed0");
  EXPECT_NE(FindPort(Current().table, "renamed0/1"), nullptr);
  Shell("rdma link delete renamed0");
  EXPECT_THAT(Current().table.ports, testing::IsEmpty());
}

TEST_F(EventsTest, PortsFollowTheirDevicesAndTheirNetdevs) {
  PortEvents events = Open({.types = kStates});
  AddDevices({"rxe0", "siw0"});
  EXPECT_THAT(Take(events, 4), UnorderedElementsAre("device_added rxe0", "port_up rxe0/1",
                                                    "device_added siw0", "port_up siw0/1"));
  const auto both = [](const std::string& type) {
    return UnorderedElementsAre(type + " rxe0/1", type + " siw0/1");
  };
  Ip("link set d0 carrier off");
  EXPECT_THAT(Take(events, 2), both("port_down"));
  EXPECT_EQ(FindLink(events.host()->links, "d0")->carrier, false);
  EXPECT_EQ(FindLink(Must(ReadSysroot("/")).links, "d0")->carrier, false);
  Ip("link set d0 carrier on");
  EXPECT_THAT(Take(events, 2), both("port_up"));
  EXPECT_EQ(FindLink(Must(ReadSysroot("/")).links, "d0")->carrier, true);
  Shell("rdma link delete siw0");
  EXPECT_THAT(Take(events, 2), ElementsAre("port_down siw0/1", "device_removed siw0"));
  Ip("link delete d0");
  EXPECT_THAT(Take(events, 2), ElementsAre("port_down rxe0/1", "device_removed rxe0"));
}

TEST_F(EventsTest, AQuickFlapIsNotLost) {
  AddDevices({"siw0"});
  PortEvents events = Open({.types = kStates});
  // The second loss of carrier comes too soon after the first for the kernel to announce it.
  for (const char* flap :
       {"link set d0 down\nlink set d0 up", "link set d0 carrier off\nlink set d0 carrier on",
        "link set d0 carrier off\nlink set d0 carrier on"}) {
    Ip(flap);
    EXPECT_THAT(Take(events, 2), ElementsAre("port_down siw0/1", "port_up siw0/1")) << flap;
  }
}

TEST_F(EventsTest, GidsFollowAddresses) {
  AddDevices({"rxe0"});
  PortEvents events = Open({.names = {"d0"}, .types = {kGidAdded, kGidRemoved}});
  for (const auto& [verb, type] : {std::pair("add", kGidAdded), std::pair("delete", kGidRemoved)}) {
    Ip(fmt::format("address {} 192.0.2.1/24 dev d0", verb));
    const PortEvent event = Must(events.Next(kTimeout));
    EXPECT_EQ(event.type, type);
    EXPECT_EQ(event.gid.value().gid.ToString(), "::ffff:192.0.2.1");
    EXPECT_EQ(event.gid.value().netdev, "d0");
  }
}

TEST_F(EventsTest, ADeviceThatCannotBeOpenedIsPolled) {
  AddMixedCard();
  PortEvents events = Open({.names = {"mixed0/1"}, .types = {kPortUp, kPortDown, kPkeyRemoved}});
  // With IPoIB down, the kernel announces nothing of these.
  Shell("echo 0xffff,0x8001 >/sys/module/portcap_mixed/parameters/pkeys");
  EXPECT_EQ(Must(events.Next(kTimeout)).pkey, (PkeyEntry{3, Pkey{0x0002}}));
  Shell("echo init >/sys/module/portcap_mixed/parameters/ib_state");
  EXPECT_THAT(Take(events, 1), ElementsAre("port_down mixed0/1"));

  Process watch =
      Must(Process::Start({.argv = PortcapCommand({"watch", "MIXED0:1", "--until", "active"})}));
  ASSERT_TRUE(
      Eventually(Deadline(kTimeout), [&] { return watch.output() == "watching 1 port\n"; }));
  Shell("echo active >/sys/module/portcap_mixed/parameters/ib_state");
  EXPECT_THAT(Take(events, 1), ElementsAre("port_up mixed0/1"));
  EXPECT_EQ(watch.Wait(Deadline(kTimeout)), 0) << watch.output();
}

// Another namespace shares the device but not its netdev, so there only verbs tell of the port.
TEST_F(EventsTest, ADeviceThatIsHeldOpenTellsOfItsPortAndCanBeRemoved) {
  AddDevices({"siw0"});
  std::mutex mutex;
  Words heard;
  const auto note = [&](const Result<PortEvent>& event, const Host&) {
    const std::scoped_lock lock(mutex);
    heard.push_back(event ? Summary(*event) : event.error().cause);
  };
  const auto hear = [&](std::size_t count) {
    Eventually(Deadline(kTimeout), [&] {
      const std::scoped_lock lock(mutex);
      return heard.size() >= count;
    });
    const std::scoped_lock lock(mutex);
    return std::exchange(heard, {});
  };
  const PortCallback callback = std::async(std::launch::async, [&] {
                                  EXPECT_EQ(unshare(CLONE_NEWNET), 0);
                                  return Must(PortCallback::Start(Open({.types = kStates}), note));
                                }).get();
  EXPECT_THAT(Shell(fmt::format("ls -l /proc/{}/fd || :", getpid())),
              testing::HasSubstr("infinibandevent"));

  Ip("link set d0 down\nlink set d0 up");
  EXPECT_THAT(hear(2), ElementsAre("port_down siw0/1", "port_up siw0/1"));

  {
    const Child child([] { _exit(pause()); });
    EXPECT_NO_THROW(Shell("rdma link delete siw0"));
  }
  EXPECT_THAT(hear(2), ElementsAre("port_down siw0/1", "device_removed siw0"));
}

TEST_F(EventsTest, LostAnnouncementsCauseARescan) {
  Ip("link add name d0 up type dummy");
  Notifier notifier = Must(Notifier::Open());
  Ip("route add 198.51.100.0/24 dev d0");
  const Notices few = notifier.Drain();
  EXPECT_TRUE(few.network && !few.ports);

  std::string routes;
  for (int i = 0; i < 1000; ++i)
    routes += fmt::format("route add 198.51.100.0/24 dev d0 metric {}\n", i + 1);
  Ip(routes);
  const Notices many = notifier.Drain();
  EXPECT_TRUE(many.network && many.ports);
}

}  // namespace
}  // namespace portcap::lab
