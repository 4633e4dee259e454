#pragma once

#include <array>

#include "portcap/base/names.h"

namespace portcap::env {

enum class Library { kNccl, kUcx, kLibfabric, kPerftest };

constexpr auto NamesOf(Library) {
  using enum Library;
  return std::to_array<Named<Library>>(
      {{kNccl, "nccl"}, {kUcx, "ucx"}, {kLibfabric, "libfabric"}, {kPerftest, "perftest"}});
}

}  // namespace portcap::env
