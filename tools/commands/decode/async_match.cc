#include <infiniband/verbs.h>

#include "portcap/tools/commands/decode/matchers.h"
#include "portcap/tools/commands/decode/meanings.h"

namespace portcap::decode {
namespace {

struct AsyncWords {
  std::string_view name;        // After "IBV_EVENT_".
  std::string_view phrases[4];  // The name, then how libibverbs and the kernel put it.
};

// By number.
constexpr AsyncWords kAsyncWords[] = {
    {"CQ_ERR", {"cq err", "cq error"}},
    {"QP_FATAL", {"qp fatal", "local work queue catastrophic error"}},
    {"QP_REQ_ERR", {"qp req err", "invalid request local work queue error", "qp request error"}},
    {"QP_ACCESS_ERR",
     {"qp access err", "local access violation work queue error", "qp access error"}},
    {"COMM_EST", {"comm est", "communication established"}},
    {"SQ_DRAINED", {"sq drained", "send queue drained"}},
    {"PATH_MIG", {"path mig", "path migrated", "path migration successful"}},
    {"PATH_MIG_ERR", {"path mig err", "path migration request error", "path migration error"}},
    {"DEVICE_FATAL", {"device fatal", "local catastrophic error"}},
    {"PORT_ACTIVE", {"port active"}},
    {"PORT_ERR", {"port err", "port error"}},
    {"LID_CHANGE", {"lid change"}},
    {"PKEY_CHANGE", {"pkey change", "p key change"}},
    {"SM_CHANGE", {"sm change"}},
    {"SRQ_ERR", {"srq err", "srq catastrophic error", "srq error"}},
    {"SRQ_LIMIT_REACHED", {"srq limit reached"}},
    {"QP_LAST_WQE_REACHED", {"qp last wqe reached", "last wqe reached"}},
    {"CLIENT_REREGISTER", {"client reregister", "client reregistration"}},
    {"GID_CHANGE", {"gid change", "gid table change", "gid changed"}},
    {"WQ_FATAL", {"wq fatal"}}};
static_assert(std::size(kAsyncWords) == IBV_EVENT_WQ_FATAL + 1);

}  // namespace

std::optional<LogMatch> ReadAsyncEvent(const Tokens& line) {
  const bool marked =
      line.HasAny({"ibv event", "ib event", "work queue error", "work queue catastrophic"}) ||
      (line.HasAny({"async", "asynchronous", "event"}) &&
       (IsAboutRdma(line) || line.HasAny({"async event", "async fatal event"})));
  // The longest phrase wins, as "path mig" opens "path mig err".
  std::optional<int> event;
  std::size_t longest = 0;
  for (int number = 0; number < std::ssize(kAsyncWords); ++number) {
    for (const std::string_view phrase : kAsyncWords[number].phrases) {
      if (phrase.size() <= longest || !(marked ? line.Has(phrase) : line.text() == phrase))
        continue;
      event = number;
      longest = phrase.size();
    }
  }
  // NVMe has asynchronous events of its own.
  if (!event && marked && !line.HasAny({"nvme", "nvmet"}) &&
      (IsAboutRdma(line) || line.StartsWith("async event"))) {
    event = line.NumberAfter({"async event", "asynchronous event", "qp event"});
  }
  return event >= 0 ? std::optional(LogMatch{kAsyncEvent, event}) : std::nullopt;
}

std::optional<LogMatch> FindAsyncEvent(const Tokens& line) {
  if (!line.HasAny({"async", "asynchronous", "event", "work queue"})) return std::nullopt;
  const std::optional<LogMatch> match = ReadAsyncEvent(line);
  if (!match || !Explain(*match).code) return std::nullopt;
  // Any program could print a bare number after these words.
  return IsAboutRdma(line) || !line.NumberAfter({"async event"}) ? match : std::nullopt;
}

std::string NameOfAsyncEvent(int event) {
  if (event >= std::ssize(kAsyncWords)) return "";
  return "IBV_EVENT_" + std::string(kAsyncWords[event].name);
}

}  // namespace portcap::decode
