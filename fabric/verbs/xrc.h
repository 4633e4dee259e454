#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "portcap/fabric/verbs/objects.h"

namespace portcap::fabric::verbs {

class Srq;

// What a sender can reach through the domain's receive QPs. It lives within one process.
struct XrcDomain {
  std::unordered_map<std::uint32_t, Srq*> srqs;  // By number.
};

// One opening of a domain.
struct Xrcd : ibv_xrcd, NonCopyable {
  Xrcd(ibv_context* owner, std::shared_ptr<XrcDomain> opened)
      : ibv_xrcd{owner}, domain(std::move(opened)) {}

  static Xrcd* Of(ibv_xrcd* xrcd) { return static_cast<Xrcd*>(xrcd); }

  const std::shared_ptr<XrcDomain> domain;
  int users = 0;
};

}  // namespace portcap::fabric::verbs
