#include "portcap/tools/commands/decode/pattern.h"

#include <algorithm>

#include "portcap/base/text.h"

namespace portcap::decode {
namespace {

constexpr std::pair<std::string_view, std::string_view> kLists[] = {
    // The drivers of cards that can do RDMA.
    {"@card",
     "mlx5|mlx4|mlx5e|mthca|bnxt|irdma|i40iw|ice 0000|efa|hfi1|qib|qedr|qede|cxgb4|erdma|mana|"
     "ionic|infiniband"},
    // Modules of the RDMA stack or on top of it, and the prefixes of its symbols.
    {"@module",
     "ib|rdma|iw|mlx5|mlx4|mlx|mlxfw|mlxdevm|ko2iblnd|peermem|peer mem|rpcrdma|xprtrdma|svcrdma|"
     "irdma|bnxt re|efa|gdrdrv|nvidia fs|beegfs|siw|rxe|uverbs"},
    {"@rdma",
     "rdma|rdmacm|cma|cm|cmatose|ib|ibv|verbs|infiniband|roce|iwarp|qp|qpn|cqe|mlx5|mlx4|irdma|"
     "bnxt|efa|nccl|ucx|ofi|libfabric|nvme|nvmerdma|nvmet|nvmf|iser|isert|srp|o2ib|rpcrdma|hca|"
     "openib|portcap"}};

}  // namespace

Pattern::Pattern(std::string_view text) {
  for (std::string_view words : Split(text, '&')) {
    words = Trim(words);
    Part& part = parts_.emplace_back();
    part.wanted = !words.starts_with('!');
    for (std::string_view phrase : Split(words.substr(part.wanted ? 0 : 1), '|')) {
      for (const auto& [name, list] : kLists) {
        if (phrase == name) phrase = list;
      }
      for (const std::string_view one : Split(phrase, '|')) part.phrases.push_back(one);
    }
  }
}

bool Pattern::Fits(const Tokens& line) const {
  const auto has = [&](std::string_view phrase) { return line.Has(phrase); };
  return std::ranges::all_of(parts_, [&](const Part& part) {
    return std::ranges::any_of(part.phrases, has) == part.wanted;
  });
}

}  // namespace portcap::decode
