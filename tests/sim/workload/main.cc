#include <fmt/core.h>

#include <cstdio>
#include <vector>

#include "portcap/base/text.h"
#include "portcap/tests/sim/workload/workloads.h"

namespace {

using namespace portcap::workload;

struct Workload {
  std::string_view name;
  std::size_t numbers;
  void (*run)(const Arguments&);
};

constexpr Workload kWorkloads[] = {
    {"exchange", 3, Exchange},
    {"many-qps", 2, ManyQps},
    {"stopped-peer", 1, StoppedPeer},
    {"stopped-datagram-peer", 0, StoppedDatagramPeer},
    {"replies", 1, Replies},
    {"exit-on-write", 1, ExitOnWrite},
    {"exit-twice", 0, ExitTwice},
    {"chaos", 2, Chaos},
    {"reuse-buffer", 2, ReuseBuffer},
    {"destroy-early", 2, DestroyEarly},
    {"deregister-source", 2, DeregisterSource},
    {"deregister-sink", 2, DeregisterSink},
    {"deregister-receive", 2, DeregisterReceive},
    {"remap-source", 2, RemapSource},
    {"remap-target", 2, RemapTarget},
    {"free-source", 2, FreeSource},
    {"overrun-cq", 2, OverrunCq},
    {"near-mistakes", 0, NearMistakes},
    {"register-all", 1, RegisterAll},
    {"completion-order", 0, CompletionOrder},
};

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): an exception fails the test, as it should.
int main(int argc, char** argv) {
  const std::vector<std::string_view> words(argv + 1, argv + argc);
  std::vector<std::size_t> numbers;
  for (std::size_t i = 2; i < words.size(); ++i) {
    numbers.push_back(portcap::ParseDigits<std::size_t>(words[i], 10).value());
  }
  for (const Workload& workload : kWorkloads) {
    if (words.size() != 2 + workload.numbers || words[0] != workload.name) continue;
    workload.run({words[1], numbers});
    return 0;
  }
  fmt::print(stderr, "usage: workload NAME ib|roce|iwarp [NUMBER...], as in workloads.h\n");
  return 2;
}
