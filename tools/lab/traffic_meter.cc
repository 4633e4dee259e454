#include "portcap/tools/lab/traffic_meter.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>
#include <thread>

#include "portcap/base/blocking_io.h"
#include "portcap/base/file.h"
#include "portcap/base/text.h"

namespace portcap::lab {
namespace {

namespace fs = std::filesystem;

constexpr const char* kTracing = "/sys/kernel/tracing";
constexpr const char* kDevices = "/sys/class/infiniband";

// The kernel answers from a cache, which it keeps for 10 ms rounded up to its next tick.
constexpr auto kCounterLifespan = std::chrono::milliseconds(20);

bool SetTracing(const char* name, std::string_view value) {
  const Fd file(open((fs::path(kTracing) / name).c_str(), O_WRONLY | O_CLOEXEC));
  return file && WriteAll(file.get(), value, name);
}

std::optional<std::int64_t> ReadCounter(const fs::path& path) {
  return ParseDigits<std::int64_t>(Trim(ReadFile(path).value_or("")), 10);
}

std::int64_t SumOfCounters(const fs::path& directory) {
  std::int64_t sum = 0;
  for (const std::string& name : ListDirectory(directory).value_or({})) {
    sum += ReadCounter(directory / name).value_or(0);
  }
  return sum;
}

}  // namespace

void TrafficMeter::StartTracing() {
  mount("tracefs", kTracing, "tracefs", 0, nullptr);
  SetTracing("options/record-cmd", "0");  // It would trace every context switch.
  SetTracing("buffer_size_kb", "64");
  // From RDMA_CM_EVENT_CONNECT_REQUEST to RDMA_CM_EVENT_ESTABLISHED.
  if (SetTracing("events/rdma_cma/cm_event_handler/filter", "event >= 4 && event <= 9") &&
      SetTracing("events/rdma_cma/cm_event_handler/enable", "1")) {
    trace_ =
        Fd(open((fs::path(kTracing) / "trace_pipe").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  }
}

Activity TrafficMeter::Take(const std::string& device) {
  if (!trace_) return TakePackets(device);
  Activity activity = TakeEvents();
  for (const std::string& name : ListDirectory(kDevices).value_or({})) {
    activity = std::max(activity, TakePackets(name));
  }
  return activity;
}

Activity TrafficMeter::TakeEvents() const {
  constexpr std::size_t kMaxAtOnce = std::size_t{1} << 20;  // A program may keep adding to them.
  std::string events;
  std::array<char, 4096> chunk;
  for (ssize_t count = 0; events.size() < kMaxAtOnce &&
                          (count = read(trace_.get(), chunk.data(), chunk.size())) > 0;) {
    events.append(chunk.data(), static_cast<std::size_t>(count));
  }
  for (const char* arrival : {" CONNECT_REQUEST ", " CONNECT_RESPONSE ", " ESTABLISHED "}) {
    if (events.find(arrival) != std::string::npos) return Activity::kReceived;
  }
  return events.find("cm_event_handler") != std::string::npos ? Activity::kSent : Activity::kNone;
}

Activity TrafficMeter::TakePackets(const std::string& device) {
  const fs::path port = fs::path(kDevices) / device / "ports/1";
  if (!ReadCounter(port / "hw_counters/rcvd_pkts")) return Activity::kUnknown;
  std::this_thread::sleep_for(kCounterLifespan);
  const std::optional<std::int64_t> sent = ReadCounter(port / "hw_counters/sent_pkts");
  const std::optional<std::int64_t> received = ReadCounter(port / "hw_counters/rcvd_pkts");
  if (!sent || !received) return Activity::kUnknown;
  // The CM's messages include a request that nobody listens for. Tracing tells the two apart.
  const Packets now{*sent, *received - (trace_ ? SumOfCounters(port / "cm_rx_msgs") : 0)};
  const Packets before = std::exchange(packets_[device], now);
  if (now.received > before.received) return Activity::kReceived;
  return now.sent > before.sent ? Activity::kSent : Activity::kNone;
}

}  // namespace portcap::lab
