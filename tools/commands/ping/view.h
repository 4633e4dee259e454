#pragma once

#include <string>

#include "portcap/tools/commands/ping/manual.h"

// What `ping` found, as printable text and as JSON.
namespace portcap::cli {

inline double Microseconds(Duration duration) {
  return std::chrono::duration<double, std::micro>(duration).count();
}

// No list may be empty.
std::string RenderTimings(const ping::Timings& timings);
void DescribeTimings(Json& json, const ping::Timings& timings);

// Both ends' settings, and the timings if it passed. Empty if the tables ruled it out.
std::string RenderPair(const ping::PairReport& pair, std::uint32_t rounds);
void DescribePair(Json& json, const ping::PairReport& pair);

// Pairs of two kinds of port count as neither.
struct Tally {
  int passed = 0;
  int failed = 0;
};
Tally TallyOf(const ping::ManualReport& report);

// The grid, and below it the cause of each failure.
std::string RenderSweep(const ping::ManualReport& report);
void DescribeSweep(Json& json, const ping::ManualReport& report);

void DescribeRun(Json& json, const ping::ManualReport& report, std::uint32_t rounds);

}  // namespace portcap::cli
