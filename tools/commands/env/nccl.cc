#include <fmt/core.h>

#include <algorithm>

#include "portcap/addr/link_addresses.h"
#include "portcap/capabilities/without_cm.h"
#include "portcap/tools/commands/env/settings.h"
#include "portcap/tools/common/reach.h"
#include "portcap/tools/common/words.h"

namespace portcap::env {
namespace {

// Without an index, NCCL can still be told what kind of GID to look for on each port.
void SteerNccl(const Draft& draft) {
  Advice& advice = draft.advice;
  const GidEntry& first = *advice.chosen.front().gid;
  const IpAddress address = IpAddress::FromGid(first.gid);
  if (address.family == Family::kInet6) advice.set["NCCL_IB_ADDR_FAMILY"] = "AF_INET6";
  if (first.type == GidType::kRoceV1) advice.set["NCCL_IB_ROCE_VERSION_NUM"] = "1";
  if (Misses(draft, NcclPicks, draft.version()).empty()) return;
  Prefix range{address, address.bits()};
  for (const Choice& choice : advice.chosen) {
    const IpAddress other = IpAddress::FromGid(choice.gid->gid);
    if (other.family != address.family) return;
    range.length = std::min(range.length, CommonBits(address, other));
  }
  advice.set["NCCL_IB_ADDR_RANGE"] = range.Subnet().ToString();
}

// Whether some port has no route to the subnet of another.
bool HasSeparateRails(const Advice& advice, const Host& host) {
  const Choice& first = advice.chosen.front();
  const Link* link = FindLink(host.links, first.netdev.value_or(""));
  if (link == nullptr) return false;
  for (const Choice& other : advice.chosen) {
    for (const LinkAddress& own : AddressesOf(host, *other.port)) {
      if (&other == &first || own.prefix.address.ToGid() != other.gid->gid) continue;
      // The subnet's own number stands for a peer: our address would be routed locally.
      const IpAddress peer = own.prefix.Subnet().address;
      const IpAddress source = IpAddress::FromGid(first.gid->gid);
      if (peer == own.prefix.address) continue;
      if (cli::ReachOf(host, *link, source, peer) == cli::Reach::kNone) return true;
    }
  }
  return false;
}

void SetNcclInfiniBand(const Draft& draft) {
  const std::optional<int> index = Shared(draft, "pkey index", [](const Choice& choice) {
    return choice.pkey != nullptr ? choice.pkey->index : 0;
  });
  if (index > 0) draft.advice.set["NCCL_IB_PKEY"] = std::to_string(*index);
  draft.advice.unset = {"NCCL_IB_PKEY"};
}

void SetNcclRoce(const Draft& draft) {
  Advice& advice = draft.advice;
  advice.unset = {"NCCL_IB_GID_INDEX"};
  if (const std::optional<int> index =
          SharedGidIndex(draft, draft.version() >= kNcclWithGidChoice)) {
    advice.set["NCCL_IB_GID_INDEX"] = std::to_string(*index);
  } else {
    advice.unset.insert(advice.unset.end(),
                        {"NCCL_IB_ADDR_FAMILY", "NCCL_IB_ADDR_RANGE", "NCCL_IB_ROCE_VERSION_NUM"});
    SteerNccl(draft);
    if (!draft.job.version)
      draft.Warn("that takes NCCL 2.21; for an older one, give --library-version");
  }
  if (const std::optional<int> traffic_class = SharedTrafficClass(draft)) {
    advice.set["NCCL_IB_TC"] = std::to_string(*traffic_class);
  }
  if (HasSeparateRails(advice, draft.host)) {
    advice.set["NCCL_CROSS_NIC"] = "0";
    draft.Warn(
        "there is no route between the ports' subnets, so NCCL_CROSS_NIC=0 keeps each to its rail");
  }
}

// NCCL fills a variable that is not set from nccl.conf, so only a value undoes what the file says.
void OverrideNcclFiles(const Draft& draft) {
  const Variables neutral{{"NCCL_IB_ADDR_FAMILY", "AF_INET"},
                          {"NCCL_IB_ADDR_RANGE", ""},
                          {"NCCL_IB_GID_INDEX", "-1"},
                          {"NCCL_IB_PKEY", "0"},
                          {"NCCL_IB_ROCE_VERSION_NUM", "2"}};
  const doctor::Settings settings = draft.facts.variables.value_or(doctor::Settings{});
  const Variables in_files = settings.defaults.value_or(settings.files);
  Advice& advice = draft.advice;
  for (const std::string& name : advice.unset) {
    if (in_files.contains(name)) advice.set.emplace(name, neutral.at(name));
  }
  const auto undo = [&](const std::string& name, const char* value) {
    advice.set[name] = value;
    draft.Warn(fmt::format("{} would make NCCL use TCP, so it is changed", name));
  };
  if (IndexIn(settings.values, "NCCL_IB_DISABLE") > 0) undo("NCCL_IB_DISABLE", "0");
  if (cli::Lower(ValueOf(settings.values, "NCCL_NET")) == "socket")
    undo("NCCL_NET", OffersSrd(draft.first_port()) ? "Libfabric" : "IB");
}

}  // namespace

void SetNccl(const Draft& draft) {
  if (OffersSrd(draft.first_port())) {
    SetEfa(draft);
    OverrideNcclFiles(draft);
    return draft.Warn("NCCL needs the plugin aws-ofi-nccl for EFA, and uses TCP without it");
  }
  if (draft.first_port().Has(Cap::kTechIb)) {
    SetNcclInfiniBand(draft);
  } else {
    SetNcclRoce(draft);
  }
  draft.advice.set["NCCL_IB_HCA"] = "=" + PortList(draft.advice.chosen);
  OverrideNcclFiles(draft);
  Predict(draft, "NCCL", NcclPicks);
}

}  // namespace portcap::env
