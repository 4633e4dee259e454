#pragma once

#include <functional>
#include <optional>

#include "portcap/base/fd.h"
#include "portcap/base/result.h"
#include "portcap/tools/lab/machine.h"

namespace portcap::lab {

inline constexpr const char* kAgentPortName = "portcap.agent";

// Carries out orders on the machine that it runs on.
class Agent final : public Machine {
 public:
  // `listens` tells of a server that the kernel does not know to be listening.
  explicit Agent(std::function<bool()> listens = [] { return false; });

  Result<Answer> Ask(const Order& order) override;

 private:
  Answer StartServer(const Order& order);
  Answer EndServer(const Order& order);
  Answer ReadKernelLog() const;

  std::function<bool()> listens_;
  Fd kernel_log_;  // Closed if we may not read it.
  std::optional<Process> server_;
};

// In a guest: answers the host's orders until it hangs up.
Result<void> ServeHost();

}  // namespace portcap::lab
