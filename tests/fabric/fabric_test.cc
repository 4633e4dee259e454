// Whole fabrics, through their channels.

#include "portcap/fabric/fabric.h"

#include <fmt/format.h>

#include <cerrno>
#include <future>

#include "portcap/base/blocking_io.h"
#include "portcap/base/testing.h"
#include "portcap/fabric/file/file.h"
#include "portcap/tests/fabric/program.h"

namespace portcap::fabric {
namespace {

using namespace std::chrono_literals;
using enum Change::Kind;
using enum CmEventType;
using enum Fabric::Pace;

constexpr std::uint16_t kPort = 7471;
constexpr char kConnected[] = "connected";

struct Way {
  std::string_view address;  // Host b's.
  std::string wire;
  std::string port;
  std::string device;
};
const Way kOverIb{"192.0.2.2", "ib", "mixed0/1", "mixed0"};
const Way kIbChild{"192.0.2.130", "ib", "mixed0/1", "mixed0"};
const Way kOverRoce{"198.51.100.2", "roce", "mixed0/2", "mixed0"};
const Way kRoce6{"2001:db8::2", "roce", "mixed0/2", "mixed0"};
const Way kOverIwarp{"203.0.113.2", "iwarp", "iwarp0/1", "iwarp0"};

// A program with one id and its QP.
struct Side {
  Side(Fabric& of, std::string_view host, const Way& way)
      : fabric(of),
        program(Must(Program::Start(of, host))),
        qp(Must(of.CreateQp(host, way.port))) {}

  // Steps the fabric until there is an event. Fails with its name unless it is the one wanted.
  Result<CmEvent> Await(CmEventType wanted) const {
    std::optional<CmEvent> event = program.NextEvent();
    while (!event && fabric.Step()) event = program.NextEvent();
    if (!event) return Error{.cause = fmt::format("no {}", NameOf(wanted))};
    if (event->type == wanted) return *event;
    return Error{.cause = fmt::format("{} {}", NameOf(event->type), event->status)};
  }

  CmParameters Say(std::string_view text) const {
    return {.qp_number = qp->number(), .private_data = ToBytes(text)};
  }

  Fabric& fabric;
  Program program;
  std::unique_ptr<Qp> qp;
  std::optional<CmId> id;
};

// From host a to host b.
struct Call {
  Call(Fabric& fabric, const Way& over) : way(over), a(fabric, "a", way), b(fabric, "b", way) {}

  // kConnected, or what came instead.
  std::string Make() {
    const Result<void> made = Connect();
    return made ? kConnected : made.error().cause;
  }

  Result<void> Connect() {
    const CmId listener = PORTCAP_TRY(b.program.Listen(At(way.address, kPort)));
    a.id = PORTCAP_TRY(a.program.CreateId());
    PORTCAP_TRY(a.id->ResolveAddress({}, At(way.address, kPort), Deadline(2s)));
    PORTCAP_TRY(a.Await(kAddrResolved));
    PORTCAP_TRY(a.id->ResolveRoute(Deadline(2s)));
    PORTCAP_TRY(a.Await(kRouteResolved));
    PORTCAP_TRY(a.id->Connect(a.Say("hello")));
    const Result<CmEvent> request = b.Await(kConnectRequest);
    if (!request) return a.Await(kEstablished).error();
    EXPECT_EQ(TextOf(request->parameters.private_data), "hello");

    const bool iwarp = way.wire == "iwarp";
    b.id = b.program.Adopt(*request);
    PORTCAP_TRY(b.id->Accept(b.Say("welcome")));
    const CmEvent response = PORTCAP_TRY(a.Await(iwarp ? kEstablished : kConnectResponse));
    EXPECT_EQ(TextOf(response.parameters.private_data), "welcome");
    if (!iwarp) PORTCAP_TRY(a.id->Confirm());
    PORTCAP_TRY(b.Await(kEstablished));
    return {};
  }

  const Way way;
  Side a;
  Side b;
};

Fabric Start(Description description = BuiltinFabric(), std::shared_ptr<Tap> tap = {}) {
  return Must(Fabric::Start(std::move(description), kStepped, std::move(tap)));
}

std::shared_ptr<const Host> HostB(Fabric& fabric) {
  return Must(Must(fabric.SourceOf("b"))->Current());
}

class WayTest : public testing::TestWithParam<const Way*> {
 protected:
  const Way& way_ = *GetParam();
  Fabric fabric_ = Start();
};
INSTANTIATE_TEST_SUITE_P(Builtin, WayTest,
                         testing::Values(&kOverIb, &kIbChild, &kOverRoce, &kRoce6, &kOverIwarp));

TEST_P(WayTest, ConnectsInNoTimeAndLeavesNothing) {
  {
    Call call(fabric_, way_);
    ASSERT_EQ(call.Make(), kConnected);
    EXPECT_EQ(fabric_.now(), 0s);
    EXPECT_EQ(call.a.qp->state(), &way_ == &kOverIwarp ? QpState::kRts : QpState::kReset);
    EXPECT_EQ(fabric_.TakeCensus().ids, 2);
    call.a.program.Die();
    EXPECT_TRUE(call.b.Await(kDisconnected));
  }
  fabric_.Settle();
  EXPECT_EQ(fabric_.TakeCensus(), Census{});
}

TEST_P(WayTest, ConnectsThroughFaultsButNotThroughTotalLoss) {
  Must(fabric_.SetFaults(way_.wire, {.drop = 0.1, .duplicate = 1, .reorder = 0.5, .delay = 50ms}));
  EXPECT_EQ(Call(fabric_, way_).Make(), kConnected);
  EXPECT_GT(fabric_.now(), 0s);
  fabric_.Settle();
  Must(fabric_.SetFaults(way_.wire, {.drop = 1}));
  EXPECT_EQ(Call(fabric_, way_).Make(), "UNREACHABLE -110");
}

TEST_P(WayTest, APortGoesDownAndComesBack) {
  const std::shared_ptr<const Host> before = HostB(fabric_);
  Must(fabric_.Apply({kPortDown, "b", way_.port}));
  const Port port = *FindPort(HostB(fabric_)->table, way_.port);
  const bool infiniband = port.Has(Cap::kTechIb);
  EXPECT_EQ(port.state, PortState::kDown);
  EXPECT_EQ(port.physical_state, infiniband ? PhysicalState::kPolling : PhysicalState::kDisabled);
  EXPECT_EQ(port.sm_lid, infiniband ? std::optional(0) : std::nullopt);
  EXPECT_EQ(Call(fabric_, way_).Make(), "ADDR_ERROR -110");

  Must(fabric_.Apply({kPortUp, "b", way_.port}));
  EXPECT_EQ(*HostB(fabric_), *before);
  EXPECT_EQ(Call(fabric_, way_).Make(), kConnected);
}

TEST_P(WayTest, ADeviceGoesAndReturnsAsANewOne) {
  const std::shared_ptr<const Host> before = HostB(fabric_);
  Call call(fabric_, way_);
  ASSERT_EQ(call.Make(), kConnected);
  Must(fabric_.Apply({kRemoveDevice, "b", way_.device}));
  EXPECT_TRUE(call.b.Await(kDeviceRemoval));
  EXPECT_TRUE(call.a.Await(kDisconnected));
  EXPECT_EQ(FindPort(HostB(fabric_)->table, way_.port), nullptr);
  EXPECT_EQ(HostB(fabric_)->links.size(), before->links.size() - (&way_ == &kOverIwarp ? 0 : 2));
  EXPECT_THAT(fabric_.CreateQp("b", way_.port), FailsWith(ErrorCode::kDeviceRemoved, way_.device));

  Must(fabric_.Apply({kRestoreDevice, "b", way_.device}));
  const std::shared_ptr<const Host> after = HostB(fabric_);
  EXPECT_GT(FindPort(after->table, way_.port)->device.index,
            InRegistrationOrder(before->table).back()->device.index);
  EXPECT_EQ(std::tie(after->links, after->ip), std::tie(before->links, before->ip));
  call.b.id.reset();
  EXPECT_EQ(Call(fabric_, way_).Make(), kConnected);
}

TEST(FabricTest, TwoLimitedMembersCannotTalk) {
  Description description = BuiltinFabric();
  for (const auto& [host, outcome] : {std::pair(0, kConnected), {1, "ADDR_ERROR -110"}}) {
    for (Port& port : description.hosts[host].host.table.ports) {
      if (port.Name() == kOverIb.port) port.pkeys[1].pkey = {0x0001};
    }
    Fabric fabric = Start(description);
    EXPECT_EQ(Call(fabric, kIbChild).Make(), outcome);
    EXPECT_EQ(Call(fabric, kOverIb).Make(), kConnected);
  }
}

TEST(FabricTest, RoutersJoinTwoWires) {
  constexpr std::string_view kRouted = R"(
    format = 1
    wire = [{{ name = "east", routers = ["10.1.0.9"] }}, {{ name = "west", routers = ["10.2.0.9"] }}]
    [[host]]
    name = "a"
    port = [{{ name = "x/1", protocol = "{0}", wire = "east", addresses = ["10.1.0.1/24"] }}]
    route = [{{ to = "default", via = "10.1.0.9" }}]
    [[host]]
    name = "b"
    port = [{{ name = "x/1", protocol = "{0}", wire = "west", addresses = ["10.2.0.2/24"] }}]
    route = [{{ to = "default", via = "10.2.0.9" }}])";
  for (const std::string protocol : {"roce", "iwarp"}) {
    const Way way{"10.2.0.2", protocol, "x/1"};
    Description description = Must(ParseFabric(fmt::format(kRouted, protocol), "routed.toml"));
    Fabric joined = Start(description);
    EXPECT_EQ(Call(joined, way).Make(), kConnected) << protocol;
    description.wires[1].routers.clear();
    Fabric apart = Start(description);
    EXPECT_EQ(Call(apart, way).Make(), "UNREACHABLE -110") << protocol;
  }
}

TEST(FabricTest, ChangesComeAtTheirTimes) {
  Description description = BuiltinFabric();
  description.changes = {{5s, {kPortDown, "b", kOverIb.port}}, {7s, {kPortUp, "b", kOverIb.port}}};
  Fabric fabric = Start(description);
  for (const auto& [span, active] : {std::pair(4999ms, true), {1ms, false}, {2s, true}}) {
    fabric.Advance(span);
    EXPECT_EQ(IsActive(*FindPort(HostB(fabric)->table, kOverIb.port)), active);
  }
  EXPECT_FALSE(fabric.Step());
}

TEST(FabricTest, NamesWhatItDoesNotHave) {
  constexpr ErrorCode kInvalid = ErrorCode::kInvalidArgument;
  Fabric fabric = Start();
  EXPECT_EQ(fabric.ChannelsOf("c").error().remedy, "use one of: a, b");
  EXPECT_THAT(fabric.SourceOf("c"), FailsWith(kInvalid, "no host \"c\""));
  EXPECT_THAT(fabric.CreateQp("a", "mixed0/3"), FailsWith(kInvalid, "no port \"mixed0/3\""));
  EXPECT_THAT(fabric.Apply({kPortDown, "a", "mixed0"}), FailsWith(kInvalid, "no port"));
  EXPECT_THAT(fabric.Apply({kRemoveDevice, "a", "mixed0/1"}), FailsWith(kInvalid, "no device"));
  EXPECT_THAT(fabric.SetFaults("x", {}), FailsWith(kInvalid, "no wire \"x\""));
  EXPECT_THAT(fabric.SetFaults("ib", {.drop = 2}), FailsWith(kInvalid, "chance of 2"));
  EXPECT_THAT(Fabric::Start({}, kStepped), FailsWith(kInvalid, "no host"));
}

TEST(FabricTest, ASeedFixesEveryPacket) {
  struct Trace : Tap {
    void OnPacket(Duration at, const ib::PathRecord&, ByteView packet) override {
      packets.emplace_back(at, ToBytes(packet));
    }
    void OnSegment(Duration at, const Segment& segment) override {
      packets.emplace_back(at, Bytes(segment.data.begin(), segment.data.end()));
    }
    std::vector<std::pair<Duration, Bytes>> packets;
  };
  const auto run = [](std::uint64_t seed) {
    Description description = BuiltinFabric();
    description.seed = seed;
    for (Wire& wire : description.wires) wire.faults = {0.2, 0.2, 0.2, 10ms};
    const auto trace = std::make_shared<Trace>();
    Fabric fabric = Start(description, trace);
    for (const Way& way : {kOverIb, kOverRoce, kOverIwarp}) Call(fabric, way).Make();
    return trace->packets;
  };
  EXPECT_GE(run(1).size(), 10);
  EXPECT_EQ(run(1), run(1));
  EXPECT_NE(run(1), run(2));
}

TEST(FabricTest, ADescriptorIsReadableExactlyWhileEventsAreQueued) {
  Fabric fabric = Start();
  const Program program = Must(Program::Start(fabric, "a"));
  CmId ids[] = {Must(program.CreateId()), Must(program.CreateId())};
  const auto readable = [&] {
    return Must(WaitReadable({ids[0].channel().ready_fd()}, Deadline(0s))).has_value();
  };
  for (CmId& id : ids) Must(id.ResolveAddress({}, At(kOverRoce.address, kPort), Deadline(1s)));
  fabric.Settle();
  for (const bool more : {true, true, false}) {
    EXPECT_EQ(readable(), more);
    EXPECT_EQ(program.NextEvent().has_value(), more);
  }
  Must(ids[0].ResolveRoute(Deadline(1s)));
  fabric.Settle();
  EXPECT_TRUE(readable());
}

CmEvent WaitFor(Channel& channel, CmEventType wanted) {
  const CmEvent event = Must(AwaitEvent(channel, Deadline(30s))).value();
  EXPECT_EQ(NameOf(event.type), NameOf(wanted));
  return event;
}

// With a delay on the wire, each packet is delivered by a thread that had gone to sleep.
TEST(RealTimeTest, ThreadsConnectAfterTheFabricItselfIsDestroyed) {
  constexpr int kCalls = 10;
  std::optional<Fabric> fabric = Must(Fabric::Start(BuiltinFabric(), kRealTime));
  Must(fabric->SetFaults(kOverRoce.wire, {.delay = 2ms}));
  const Program client = Must(Program::Start(*fabric, "a"));
  const Program server = Must(Program::Start(*fabric, "b"));
  const std::shared_ptr<HostSource> source = Must(fabric->SourceOf("a"));
  const std::unique_ptr<Qp> qp = Must(fabric->CreateQp("a", kOverRoce.port));
  fabric.reset();

  const CmId listener = Must(server.Listen(At(kOverRoce.address, kPort)));
  auto serving = std::async(std::launch::async, [&] {
    for (std::uint32_t number = 100; number < 100 + kCalls; ++number) {
      CmId id = server.Adopt(WaitFor(listener.channel(), kConnectRequest));
      Must(id.Accept({.qp_number = number}));
      WaitFor(id.channel(), kEstablished);
    }
  });
  for (std::uint32_t number = 100; number < 100 + kCalls; ++number) {
    CmId id = Must(client.CreateId());
    Must(id.ResolveAddress({}, At(kOverRoce.address, kPort), Deadline(1s)));
    WaitFor(id.channel(), kAddrResolved);
    Must(id.ResolveRoute(Deadline(1s)));
    WaitFor(id.channel(), kRouteResolved);
    Must(id.Connect({.qp_number = number}));
    EXPECT_EQ(WaitFor(id.channel(), kConnectResponse).parameters.qp_number, number);
    Must(id.Confirm());
    WaitFor(id.channel(), kDisconnected);
  }
  serving.get();
  EXPECT_EQ(Must(source->Current())->name, "a");
  Must(qp->MoveTo(QpState::kInit));
  EXPECT_EQ(qp->state(), QpState::kInit);
}

TEST(RealTimeTest, ATimeOutTakesItsTime) {
  Fabric fabric = Must(Fabric::Start(BuiltinFabric(), kRealTime));
  CmId id = Must(Must(Program::Start(fabric, "a")).CreateId());
  const Deadline limit(30ms);
  Must(id.ResolveAddress({}, At("198.51.100.9", kPort), limit));
  EXPECT_EQ(WaitFor(id.channel(), kAddrError).status, -ETIMEDOUT);
  EXPECT_TRUE(limit.Passed());
}

}  // namespace
}  // namespace portcap::fabric
