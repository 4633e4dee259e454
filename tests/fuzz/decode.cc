// A line for `portcap decode`.

#include <fmt/core.h>

#include "portcap/base/printable.h"
#include "portcap/tests/fuzz/target.h"
#include "portcap/tools/commands/decode/meanings.h"
#include "portcap/tools/commands/decode/rows.h"
#include "portcap/tools/common/words.h"

namespace portcap::fuzz {
namespace {

using namespace decode;

void CheckExplanation(const LogMatch& match) {
  const Meaning anywhere = Explain(match);
  Require(anywhere.subject == match.subject && anywhere.status == match.status,
          "the meaning is that of the match");
  for (const auto& [transport, name] : NamesOf(Transport{})) {
    const Meaning meaning = Explain(match, transport);
    Require(!meaning.text.empty() && !meaning.next.empty(),
            "a match has a meaning and a next step");
    Require(meaning.code == anywhere.code, "the code is the same on every transport");
  }
  if (!match.status) return;
  const std::string name = NameOfStatus(match.subject, *match.status);
  Require(Printable(name) == name, "a status has a printable name or none");
}

// Without the transport, which is known by its exact spelling.
std::optional<LogMatch> Gist(std::string_view line) {
  std::optional<LogMatch> match = FindLogMatch(line);
  if (match) match->transport.reset();
  return match;
}

void Run(std::string_view line) {
  const std::vector<LogMatch> matches = ReadCode(line);
  for (const LogMatch& match : matches) CheckExplanation(match);

  const std::optional<LogMatch> gist = Gist(line);
  Require(!gist || matches.size() == 1, "what counts in a log counts when it is typed");
  Require(Gist(fmt::format(" \x1b[1;31m{} \r", cli::Lower(line))) == gist,
          "case, colour and line ends do not matter");
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds = {
      "cma event RDMA_CM_EVENT_ADDR_ERROR, error -19",
      "Expected ESTABLISHED but received RDMA_CM_EVENT_REJECTED (8) from CM, status 28",
      "Unexpected CM event bl blka 8",
      "Failed status RNR retry counter exceeded (13) for wr_id 2 syndrom 0x81",
      "NET/IB : Got completion with error 4, vendor err 81 localGid fe80::1",
      "Remote OP on mlx5_0:1/IB (synd 0x14 vend 0x89 hw_synd 0/0)",
      "nvme nvme1: Connect rejected: status 28 (consumer defined) nvme status 3",
      "rdma_resolve_addr failed on mlx5_0:1/RoCE: No such device",
      "invalid service ID",
      "status -110",
      "IBV_WC_RETRY_EXC_ERR"};
  for (const auto table : {rows::Events(), rows::Completions(), rows::Calls()}) {
    for (const rows::Row& row : table) {
      seeds.push_back(fmt::format("{} error {}", row.subject, row.status.value_or(-1)));
    }
  }
  return seeds;
}

const bool kRegistered = Register({"decode", Form::kText, Run, Seeds});

}  // namespace
}  // namespace portcap::fuzz
