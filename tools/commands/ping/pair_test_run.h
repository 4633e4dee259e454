#pragma once

#include "portcap/tools/commands/ping/manual.h"

namespace portcap::ping {

// The client's part in trying one pair of ports. Must not outlive its arguments.
class PairTestRun {
 public:
  PairTestRun(ControlChannel& line, const Sides& sides, const ManualOptions& options,
              const Environment& environment)
      : channel_(line), sides_(sides), options_(options), environment_(environment) {}

  // Fills in a report whose pair is planned, and tells the server the outcome. Fails only if the
  // line does.
  Result<void> Run(PortPair ports, PairReport& report) &&;

 private:
  Result<Answer, Failure> Ask(const TestRequest& test_request);
  Result<Wired, Failure> WireServer(Plan& plan, const QpDetails& own);
  Result<Timings, Failure> ByHand(const Port& port, Plan& plan);
  Result<Timings, Failure> ThroughRdmaCm(Plan& plan);
  Duration RdmaCmTimeout(const Plan& plan) const;
  Result<void, Failure> Probe(Step step, std::uint32_t size, int mtu);
  Result<Duration, Failure> Transfer(Step step, std::uint32_t size, Duration timeout);

  ControlChannel& channel_;
  const Sides& sides_;
  const ManualOptions& options_;
  const Environment& environment_;

  std::unique_ptr<WiredQp> qp_;
  std::optional<Error> server_doubt_;
  std::optional<std::uint32_t> largest_sent_;
  std::optional<std::uint32_t> largest_read_;
};

// The failure of a WRITE, SEND or READ whose data is not the round's pattern.
Failure Corrupt(Step step, std::uint32_t round);

}  // namespace portcap::ping
