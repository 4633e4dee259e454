#include "portcap/cma/iwarp/negotiation.h"

#include <cerrno>
#include <string_view>

#include "portcap/base/testing.h"

namespace portcap::iwarp {
namespace {

using enum FpduKind;
using enum Frame::Kind;

TEST(NegotiationTest, BendsReadDepthsToFit) {
  struct Case {
    std::string_view rule;
    int revision;
    ReadDepths asked, offered, connector, acceptor;
  };
  constexpr Case kCases[] = {
      {"depths that match stay", 2, {3, 5}, {5, 3}, {3, 5}, {5, 3}},
      {"the acceptor's ORD is lowered", 2, {3, 5}, {9, 3}, {3, 5}, {5, 3}},
      {"the acceptor's IRD is raised", 2, {3, 5}, {5, 0}, {3, 5}, {5, 3}},
      {"the connector takes what the reply says", 2, {3, 5}, {1, 9}, {9, 1}, {1, 9}},
      {"no reads", 2, {0, 0}, {0, 0}, {0, 0}, {0, 0}},
      {"the limit", 2, {128, 128}, {128, 128}, {128, 128}, {128, 128}},
      {"a deeper request is cut down", 2, {900, 900}, {128, 0}, {128, 128}, {128, 128}},
      {"revision 1 exchanges none", 1, {3, 5}, {9, 0}, {3, 5}, {9, 0}},
  };
  for (const Case& c : kCases) {
    const Frame request = MakeRequest({.revision = c.revision}, c.asked, {});
    const Terms granted = Grant({}, request, c.offered);
    const auto verdict = JudgeReply(request, c.asked, MakeReply(request, granted, {}));
    EXPECT_EQ(granted.depths, c.acceptor) << c.rule;
    EXPECT_EQ(std::get<Terms>(verdict).depths, c.connector) << c.rule;
  }
}

TEST(NegotiationTest, JudgesAReply) {
  struct Case {
    std::string_view rule;
    Settings settings;
    Frame reply;
    std::variant<Terms, Objection> verdict;
  };
  const auto reply = [](Enhancement enhancement) {
    return Frame{.kind = kReply, .enhancement = enhancement};
  };
  const Case cases[] = {
      {"a request is no reply", {}, {}, Objection{EINVAL, TerminateCode::kBadFrame}},
      {"a reject", {}, {.kind = kReply, .reject = true}, Objection{ECONNRESET}},
      {"markers", {}, {.kind = kReply, .markers = true}, Objection{ECONNREFUSED}},
      {"a CRC withheld", {.crc = true}, reply({}), Objection{ECONNREFUSED}},
      {"a CRC added", {.revision = 1}, {.kind = kReply, .crc = true}, Terms{{3, 5}, true}},
      {"no depths", {}, {.kind = kReply, .revision = 1}, Objection{ECONNRESET}},
      {"depths left open", {}, reply({{kNotNegotiated, kNotNegotiated}}), Terms{{3, 5}}},
      {"too deep an ORD",
       {},
       reply({{129, 1}}),
       Objection{EINVAL, TerminateCode::kInsufficientIrd}},
      {"an RTR not offered",
       {.peer_to_peer = true},
       reply({{}, true, {.send = true}}),
       Objection{EINVAL, TerminateCode::kNoMatchingRtr}},
      {"an RTR offered",
       {.peer_to_peer = true},
       reply({{0, 1}, true, {.read = true}}),
       Terms{{1, 0}, false, kEmptyRead}},
  };
  for (const Case& c : cases) {
    EXPECT_EQ(JudgeReply(MakeRequest(c.settings, {3, 5}, {}), {3, 5}, c.reply), c.verdict)
        << c.rule;
  }
}

}  // namespace
}  // namespace portcap::iwarp
