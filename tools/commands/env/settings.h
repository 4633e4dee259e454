#pragma once

#include <functional>

#include "portcap/tools/commands/env/advice.h"

// From the chosen ports to each library's variables.
namespace portcap::env {

// An advice in the making.
struct Draft {
  const Host& host;
  const doctor::Facts& facts;
  const Job& job;
  Advice& advice;

  Version version() const { return job.version.value_or(kNewest); }
  const Port& first_port() const { return *advice.chosen.front().port; }
  void Warn(std::string warning) const { advice.warnings.push_back(std::move(warning)); }
};

void SetNccl(const Draft& draft);
void SetUcx(const Draft& draft);
void SetLibfabric(const Draft& draft);
void SetPerftest(const Draft& draft);

// For libfabric, and for NCCL, which reaches EFA through it.
void SetEfa(const Draft& draft);

// "mlx5_0:1,mlx5_1:1"
std::string PortList(std::vector<Choice> chosen);

// The number that `of` gives for every port. If they differ, it warns.
std::optional<int> Shared(const Draft& draft, std::string_view what,
                          const std::function<int(const Choice&)>& of);

// If the library can choose no GIDs itself, this leaves out the ports that need another index than
// most.
std::optional<int> SharedGidIndex(const Draft& draft, bool library_can_choose);

// Empty unless the ports are set up for one.
std::optional<int> SharedTrafficClass(const Draft& draft);

// What the library would do wrong with the settings so far.
std::vector<std::string> Misses(const Draft& draft, Picker picker, Version version);

// Checks the settings, and the lack of them, against the library's own rules.
void Predict(const Draft& draft, std::string_view title, Picker picker);

// Why the library's own pick would fail. Empty if nothing here says so.
std::string TroubleWith(const Draft& draft, const Pick& pick);

}  // namespace portcap::env
