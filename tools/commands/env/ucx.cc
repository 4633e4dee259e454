#include <fmt/core.h>

#include <algorithm>

#include "portcap/capabilities/without_cm.h"
#include "portcap/tools/commands/env/settings.h"

namespace portcap::env {
namespace {

// Where the version is not known, the settings must also suit this one.
constexpr Version kOlderUcx{1, 20};

void SetUcxInfiniBand(const Draft& draft) {
  if (Misses(draft, UcxPicks, draft.version()).empty()) return;
  const std::optional<int> partition = Shared(draft, "partition", [](const Choice& choice) {
    return choice.pkey != nullptr ? int{choice.pkey->pkey.partition()} : 0;
  });
  if (partition > 0) draft.advice.set["UCX_IB_PKEY"] = fmt::format("{:#x}", *partition);
}

void SetUcxRoce(const Draft& draft) {
  Advice& advice = draft.advice;
  const bool chooses_rightly =
      Misses(draft, UcxPicks, draft.version()).empty() &&
      Misses(draft, UcxPicks, draft.job.version.value_or(kOlderUcx)).empty();
  if (const auto index =
          SharedGidIndex(draft, chooses_rightly || draft.version() >= kUcxWithSubnets)) {
    advice.set["UCX_IB_GID_INDEX"] = std::to_string(*index);
  } else if (!chooses_rightly) {
    std::vector<std::string> addresses;
    for (const Choice& choice : advice.chosen) {
      const IpAddress address = IpAddress::FromGid(choice.gid->gid);
      addresses.push_back(Prefix{address, address.bits()}.ToString());
    }
    advice.set["UCX_IB_ROCE_SUBNETS"] = Join(addresses, ",");
    if (!draft.job.version)
      draft.Warn("that takes UCX 1.18; for an older one, give --library-version");
  }
  if (const std::optional<int> traffic_class = SharedTrafficClass(draft)) {
    advice.set["UCX_IB_TRAFFIC_CLASS"] = std::to_string(*traffic_class);
  }
  // Later releases only remark on a variable that they do not know.
  if (std::ranges::any_of(advice.chosen, [&](const Choice& choice) {
        return UcxDropsDatagrams(draft.job.version.value_or(Version{}), *choice.port, *choice.gid);
      })) {
    advice.set["UCX_UD_VERBS_ETH_DGID_CHECK"] = "n";
  }
}

void WarnOfOlderUcx(const Draft& draft) {
  const std::vector<Pick> newer = UcxPicks(draft.host.table);
  const std::vector<Pick> older = UcxPicks(draft.host.table, {}, kOlderUcx);
  for (std::size_t i = 0; i < older.size(); ++i) {
    const std::string trouble = older[i].gid != newer[i].gid ? TroubleWith(draft, older[i]) : "";
    if (!trouble.empty()) draft.Warn("unaided, UCX 1.20 and older " + trouble);
  }
}

}  // namespace

void SetUcx(const Draft& draft) {
  draft.advice.unset = {"UCX_IB_GID_INDEX", "UCX_IB_PKEY", "UCX_IB_ROCE_SUBNETS"};
  if (draft.first_port().Has(Cap::kTechIb)) SetUcxInfiniBand(draft);
  if (draft.first_port().Has(Cap::kEthAh)) SetUcxRoce(draft);
  draft.advice.set["UCX_NET_DEVICES"] = PortList(draft.advice.chosen);
  if (OffersSrd(draft.first_port()))
    return draft.Warn("UCX must have been built with its transport for EFA");
  Predict(draft, "UCX", UcxPicks);
  if (!draft.job.version) WarnOfOlderUcx(draft);
}

}  // namespace portcap::env
