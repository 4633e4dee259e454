// A process of `portcap sim`, one of whose two peers writes anything to their shared memory.

#include "portcap/fabric/link/rings.h"

#include <unistd.h>

#include "portcap/tests/fuzz/target.h"

namespace portcap::fuzz {
namespace {

using namespace fabric;
using namespace fabric::link;

constexpr MemberId kVictim = 0;
constexpr MemberId kScribbler = 1;
constexpr MemberId kBystander = 2;

// What is sent to the bystander or by it has this hop limit, and its number as its flow label.
constexpr std::uint8_t kHonest = 0xee;

class Member final : public Rings::Receiver {
 public:
  Member(const SharedMemory& hub, MemberId id, TimerQueue& timers)
      : place(std::make_shared<Membership>(SharedMemory::Map(Fd(dup(hub.fd())), id), id,
                                           hub.control(id).lease)),
        timers_(timers) {}

  bool Send(MemberId to, std::size_t size) {
    const bool honest = to != kScribbler;
    const Route route{.way = Route::Way::kRing,
                      .receiver = to,
                      .address = {.flow_label = sent, .hop_limit = kHonest}};
    if (!rings.HasRoom(route, {0, to})) return false;
    const std::span<std::byte> content = rings.Reserve(route, size + 1, false);
    Require(content.size() == size + 1, "room that was promised is there");
    std::ranges::fill(content, static_cast<std::byte>(honest ? sent++ : ~sent));
    rings.Commit(route, {});
    return true;
  }

  const std::shared_ptr<Membership> place;
  Rings rings{place, *this};
  std::uint32_t sent = 0;  // Between the victim and the bystander.
  std::uint32_t received = 0;

 private:
  void OnRingPacket(const Packet& packet) override {
    const Bytes content(packet.content.begin(), packet.content.end());
    Require(content.size() <= sizeof(Segment::Slot), "a packet lies within one slot");
    const Address address = Address::Of(packet);
    if (address.hop_limit != kHonest) return;
    Require(address.flow_label == received, "honest packets arrive once and in order");
    Require(content == Bytes(content.size(), static_cast<std::byte>(received++)),
            "honest packets arrive intact");
  }
  void OnRoom(QpName) override {}
  Timer After(Duration delay, TimerQueue::Work work) override {
    return timers_.After(delay, std::move(work));
  }

  TimerQueue& timers_;
};

enum class Step : std::uint8_t {
  kDescribe,  // Then a place in the ring, and a descriptor.
  kProduce,   // Then the count.
  kConsume,   // Likewise.
  kRing,      // Then whose mark to set, and whose doorbell wants room.
  kSend,      // Then to whom, how many packets and their size.
  kReceive,
  kFence,  // Then how many of the hub's messages the victim has had.
  kForget,
  kWait,
  kCount,
};

// The scribbler's steps.
void Scribble(Step step, ScriptReader& script, const SharedMemory& memory) {
  Ring& ring = memory.segment(kScribbler).receivers[kVictim].ring;
  if (step == Step::kDescribe) {
    Descriptor& descriptor = ring.descriptors[script.Take<std::uint8_t>() % Ring::kSize];
    descriptor = script.Take<Descriptor>();
    if (descriptor.address.hop_limit == kHonest) descriptor.address.hop_limit = 0;
  }
  if (step == Step::kProduce) ring.produced = script.Take<std::uint32_t>();
  if (step == Step::kConsume) ring.consumed = script.Take<std::uint32_t>();
  if (step == Step::kRing) {
    memory.doorbell(kVictim).Mark(script.Take<MemberId>() % kMaxMembers);
    memory.doorbell(script.Take<std::uint8_t>() % 3).wants_room = 1;
  }
}

void Run(std::string_view input) {
  const std::unique_ptr<SharedMemory> memory = SharedMemory::Create();
  TimerQueue timers;
  Member victim(*memory, kVictim, timers);
  const Member scribbler(*memory, kScribbler, timers);
  Member bystander(*memory, kBystander, timers);
  const auto receive = [&] {
    victim.place->doorbell().Mark(kScribbler);
    victim.rings.Receive();
    bystander.rings.Receive();
  };

  for (ScriptReader script(input); !script.done();) {
    const auto step = script.Choose<Step>();
    Scribble(step, script, scribbler.place->memory());
    if (step == Step::kSend) {
      const MemberId to = script.Take<std::uint8_t>() % 3;
      const std::uint32_t count = script.Take<std::uint8_t>() % Ring::kSize;
      const auto size = script.Take<std::uint8_t>();
      Member& sender = to == kVictim ? bystander : victim;
      for (std::uint32_t i = 0; i < count; ++i) sender.Send(to, size);
    }
    if (step == Step::kReceive) receive();
    if (step == Step::kFence) victim.rings.ReceiveAfter(script.Take<std::uint16_t>());
    if (step == Step::kForget) victim.rings.Forget(kScribbler);
    if (step == Step::kWait) timers.Advance(Rings::kSlotTimeout);
  }

  for (const auto& [from, to] : {std::pair(&victim, kBystander), {&bystander, kVictim}}) {
    receive();
    receive();
    Require(from->Send(to, 100), "the other pair goes on");
  }
  receive();
  Require(bystander.received == victim.sent && victim.received == bystander.sent,
          "the other pair loses nothing");
}

std::vector<std::string> Seeds() {
  using enum Step;
  using Byte = std::uint8_t;
  const auto send = [](Byte to) { return Script(kSend, to, Byte{40}, Byte{100}); };
  const std::string honest = send(kBystander) + send(kVictim) + Script(kReceive);
  return {Script(kDescribe, Byte{0}, Descriptor{.size = 20}, kProduce, 1U) + honest,
          Script(kDescribe, Byte{0}, Descriptor{.fence = 1, .size = 4000, .slot = 3}, kProduce, 1U,
                 kReceive, kFence, std::uint16_t{1}, kForget),
          send(kScribbler) + honest + Script(kWait, kConsume, 10U, kRing, kScribbler, Byte{0}) +
              honest};
}

const bool kRegistered = Register({"rings", Form::kBinary, Run, Seeds});

}  // namespace
}  // namespace portcap::fuzz
