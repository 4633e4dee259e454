// Two InfiniBand CM agents, while their wire alters, repeats and makes up MADs.

#include "portcap/cma/ib/two_agents.h"
#include "portcap/tests/fuzz/settle.h"
#include "portcap/tests/fuzz/target.h"
#include "portcap/wire/ib/info.h"

namespace portcap::fuzz {
namespace {

using namespace ib;

// Each is followed by its side.
enum class Step : std::uint8_t {
  kForge,  // Then a MAD.
  kAlter,  // Then a place in the last MAD sent, and a byte.
  kPass,
  kRepeat,
  kLose,
  kWait,  // Then a power of two, in milliseconds.
  kRenew,
  kReq,
  kMra,
  kRej,
  kRep,
  kRtu,
  kDreq,
  kDrep,
  kLap,
  kApr,
  kSidrReq,
  kSidrRep,
  kEstablish,
  kMigrate,
  kCount,
};
constexpr std::uint8_t kA = 0;
constexpr std::uint8_t kB = 1;

void CheckInfo(InfoKind kind, ByteView bytes) {
  const std::optional<Info> info = DecodeInfo(kind, bytes);
  if (!info) return;
  Require(DecodeInfo(kind, Must(EncodeInfo(kind, *info))) == info, "information is written back");
}

void CheckCodec(ByteView mad) {
  const Result<Message> message = Decode(mad);
  if (!Succeeded(message)) return;
  Require(Must(Decode(Must(Encode(*message)))) == *message, "a message is written back");
  std::visit(
      [](const auto& body) {
        if constexpr (requires { body.reason; }) {
          CheckInfo(InfoKindOf(body.reason), body.additional_info);
        } else if constexpr (requires { body.status; }) {
          CheckInfo(InfoKindOf(body.status), body.additional_info);
        }
      },
      message->body);
}

Port RocePort(int host) {
  Port port = InfiniBandPort(host);
  port.caps = CapsOf(Protocol::kRoce);
  for (GidEntry& entry : port.gids) entry.type = GidType::kRoceV2;
  return port;
}

class Rig {
 public:
  explicit Rig(bool roce) : agents_(roce ? RocePort : InfiniBandPort), roce_(roce) {}

  void Play(ScriptReader& script) {
    while (!script.done()) {
      const auto step = script.Choose<Step>();
      Side& side = script.Take<std::uint8_t>() % 2 == kA ? agents_.a : agents_.b;
      if (!side.id) side.id = side.agent.CreateId(side.Recorder());
      if (step < Step::kReq) {
        Meddle(step, side, script);
      } else {
        Succeeded(Call(step, side));
      }
      for (const std::uint32_t qp_state : {1U, 2U, 3U}) {
        if (side.id) Succeeded(side.id->QpAttributes(qp_state));
      }
    }
  }

  // What either side has yet to pass.
  std::vector<Bytes> InFlight(std::uint8_t side) const {
    const std::deque<Datagram>& sent = (side == kA ? agents_.a : agents_.b).sent;
    std::vector<Bytes> mads;
    mads.reserve(sent.size());
    for (const Datagram& each : sent) mads.emplace_back(each.mad.begin(), each.mad.end());
    return mads;
  }

  void Finish() {
    agents_.a.id.reset();
    agents_.b.id.reset();
    agents_.listener.reset();
    Settle(agents_.timer_queue);
    Require(agents_.a.agent.id_count() + agents_.b.agent.id_count() == 0, "no id is left");
  }

 private:
  PathRecord PathFrom(const Side& side, int gid_index = 0) const {
    PathRecord path = PathOver(gid_index);
    if (roce_) path.gid_type = GidType::kRoceV2;
    return &side == &agents_.a ? path : path.Reversed();
  }

  void Meddle(Step step, Side& side, ScriptReader& script) {
    if (step == Step::kForge) {
      const Bytes mad = script.TakeBytes();
      CheckCodec(mad);
      agents_.Deliver(side, {PathFrom(side), Load<Mad>(mad)});
    } else if (step == Step::kWait) {
      agents_.Wait(1 << script.Take<std::uint8_t>() % 20);
    } else if (step == Step::kRenew) {
      side.id.reset();
    } else if (!side.sent.empty()) {
      Datagram last = side.sent.back();
      Require(Succeeded(Decode(last.mad)), "an agent sends only CM messages");
      if (step == Step::kPass) return agents_.Pass(side);
      if (step != Step::kRepeat) side.sent.pop_back();
      if (step == Step::kAlter) {
        const auto place = script.Take<std::uint8_t>();
        last.mad[place] = script.Take<std::byte>();
        CheckCodec(last.mad);
      }
      if (step != Step::kLose) agents_.Deliver(side, last);
    }
  }

  Result<void> Call(Step step, Side& side) const {
    Id& id = *side.id;
    switch (step) {  // clang-format off
      case Step::kReq:       return id.SendReq(UsualReq(), PathFrom(side));
      case Step::kMra:       return id.SendMra({.service_timeout = 24});
      case Step::kRej:       return id.SendRej({});
      case Step::kRep:       return id.SendRep(UsualRep());
      case Step::kRtu:       return id.SendRtu();
      case Step::kDreq:      return id.SendDreq();
      case Step::kDrep:      return id.SendDrep();
      case Step::kLap:       return id.SendLap({}, PathFrom(side, 3));
      case Step::kApr:       return id.SendApr({});
      case Step::kSidrReq:   return id.SendSidrReq({kService}, PathFrom(side), std::chrono::seconds(1), 2);
      case Step::kSidrRep:   return id.SendSidrRep({});
      case Step::kEstablish: return id.NotifyEstablished();
      default:               return id.NotifyMigrated();
    }  // clang-format on
  }

  TwoAgents agents_;
  bool roce_;
};

void Run(std::string_view input) {
  ScriptReader script(input);
  Rig rig(script.Take<std::uint8_t>() % 2 != 0);
  rig.Play(script);
  rig.Finish();
}

// Each exchange as it is, and again with its MADs spelled out. Runs repeat, so their ids are right.
std::vector<std::string> Seeds() {
  using enum Step;
  const std::vector<std::vector<std::pair<Step, std::uint8_t>>> exchanges = {
      {{kReq, kA}, {kMra, kB}, {kRep, kB}, {kMra, kA}, {kRtu, kA}, {kDreq, kB}, {kDrep, kA}},
      {{kReq, kA}, {kRep, kB}, {kRtu, kA}, {kLap, kA}, {kApr, kB}, {kMigrate, kA}, {kDreq, kA}},
      {{kReq, kA}, {kRej, kB}},
      {{kReq, kA}, {kRep, kB}, {kEstablish, kB}, {kRej, kA}},
      {{kSidrReq, kA}, {kSidrRep, kB}}};
  std::vector<std::string> seeds;
  for (const bool roce : {false, true}) {
    for (const auto& exchange : exchanges) {
      Rig rig(roce);
      std::string plain = Script(roce);
      std::string spelled = plain;
      for (const auto& [step, side] : exchange) {
        const std::string call = Script(step, side);
        const std::string pass = Script(kPass, side);
        ScriptReader calling(call);
        rig.Play(calling);
        spelled += call;
        for (const Bytes& mad : rig.InFlight(side)) spelled += Script(kForge, side, mad);
        ScriptReader passing(pass);
        rig.Play(passing);
        plain += call + pass;
      }
      seeds.insert(seeds.end(), {plain, spelled});
    }
  }
  return seeds;
}

const bool kRegistered = Register({"mad", Form::kBinary, Run, Seeds});

}  // namespace
}  // namespace portcap::fuzz
