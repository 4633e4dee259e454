#pragma once

#include <array>

#include "portcap/base/names.h"

namespace portcap::decode {

enum class Transport { kInfiniBand, kRoce, kIwarp };

constexpr auto NamesOf(Transport) {
  using enum Transport;
  return std::to_array<Named<Transport>>(
      {{kInfiniBand, "infiniband"}, {kRoce, "roce"}, {kIwarp, "iwarp"}});
}

}  // namespace portcap::decode
