#pragma once

#include <gtest/gtest.h>

#include <array>
#include <utility>

#include "portcap/consumer/environment.h"
#include "portcap/fabric/verbs/calls.h"

namespace portcap {

// A dma-buf for the software fabric, whose devices take none. A process has only this one.
struct ImitatedDmabuf {
  static constexpr int kFd = 77;
  alignas(4096) static inline std::array<char, 128 << 10> memory{};

  // Lets that environment's devices register it.
  static void AddTo(Environment& environment) {
    static constexpr DmabufVerbs kVerbs{[](ibv_pd* pd, std::uint64_t offset, std::size_t length,
                                           std::uint64_t iova, int fd, int access) {
      EXPECT_EQ(fd, kFd);
      return fabric::verbs::RegMrIova(pd, &memory.at(offset), length, iova,
                                      static_cast<unsigned>(access));
    }};
    static QueryInterfaceFunction* inner = nullptr;
    inner = std::exchange(environment.provider.query_interface,
                          [](void* self, const InterfaceGuid* guid, const PortName* port) {
                            return *guid == DmabufVerbs::kGuid ? &kVerbs : inner(self, guid, port);
                          });
    memory.fill(0);
  }
};

}  // namespace portcap
