#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "portcap/base/clock.h"
#include "portcap/tools/cli/console.h"
#include "portcap/tools/cli/verdict_options.h"

namespace portcap::cli {

struct SimCommand {
  std::optional<std::string> fabric;
  std::optional<std::string> host;
  std::optional<std::string> capture;
  VerdictOptions verdict;

  std::vector<std::string> command;
  std::optional<std::string> server;
  std::optional<std::string> client;
  std::optional<Duration> timeout;
};

struct SimControlCommand {
  enum class Action { kPortDown, kPortUp, kRemove, kRestore, kFailOver, kSilence, kResume, kLoss };

  Action action = Action::kPortDown;
  std::string target;
  std::optional<std::string> host;

  // For kLoss.
  std::optional<double> chance;
  std::optional<std::string> from;
  std::optional<std::uint32_t> larger_than;
};

constexpr auto NamesOf(SimControlCommand::Action) {
  using enum SimControlCommand::Action;
  return std::to_array<Named<SimControlCommand::Action>>({{kPortDown, "port-down"},
                                                          {kPortUp, "port-up"},
                                                          {kRemove, "remove"},
                                                          {kRestore, "restore"},
                                                          {kFailOver, "fail-over"},
                                                          {kSilence, "silence"},
                                                          {kResume, "resume"},
                                                          {kLoss, "loss"}});
}

// "0.25" or "25%": from 0 to 1.
std::optional<double> ParseChance(std::string_view text);

// The Exit may be any status, since it is the user's program's.
Result<Exit> Run(const SimCommand& command, bool json);
Result<Exit> Run(const SimControlCommand& command, bool json);

}  // namespace portcap::cli
