// Asking a port's flag, against reading a field of the caller's own.

#include <infiniband/verbs.h>

#include "portcap/consumer/c/port_of.h"
#include "portcap/consumer/c/portcap.h"
#include "portcap/tests/bench/contest.h"

namespace portcap::bench {
namespace {

// Nanoseconds for each call of `ask`, which must say yes.
template <typename Ask>
Turn Asking(int calls, Ask ask) {
  return [=]() -> Result<double> {
    int yeses = 0;
    const Stopwatch stopwatch;
    for (int i = 0; i < calls; ++i) {
      asm volatile("" ::: "memory");  // Or the answer would be read only once.
      yeses += ask() ? 1 : 0;
    }
    const double each = stopwatch.Microseconds() * 1000 / calls;
    if (yeses == calls) return each;
    return Error{ErrorCode::kWrongResult, "a helper gave a wrong answer", "run its tests"};
  };
}

Result<void> Helpers() {
  constexpr int kMany = 10'000'000;
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> devices(ibv_get_device_list(nullptr),
                                                                     ibv_free_device_list);
  const std::unique_ptr<ibv_context, int (*)(ibv_context*)> owner(
      devices && *devices != nullptr ? ibv_open_device(*devices) : nullptr, ibv_close_device);
  ibv_context* context = owner.get();
  const auto attributes = std::make_shared<ibv_port_attr>();
  if (context == nullptr || ibv_query_port(context, 1, attributes.get()) != 0) {
    return Error{ErrorCode::kUnavailable, "there is no device to ask about",
                 "use the built-in fabric"};
  }
  const std::shared_ptr<const Port> row = PORTCAP_TRY(c::CurrentPort(context, 1));
  const Port* port = row.get();
  const bool infiniband = attributes->link_layer == IBV_LINK_LAYER_INFINIBAND;

  const Turn field = Asking(kMany, [=, own = attributes.get()] {
    return (own->link_layer == IBV_LINK_LAYER_INFINIBAND) == infiniband;
  });
  const auto play = [&](const char* work, Turn ours) {
    return Play({work, "ns each", std::move(ours), "a struct's field", field});
  };
  PORTCAP_TRY(
      play("`Port::Has`", Asking(kMany, [=] { return port->Has(Cap::kTechIb) == infiniband; })));
  PORTCAP_TRY(play("`portcap_has`", Asking(kMany, [=] {
                     int answer = -1;
                     return portcap_has(context, 1, "tech_ib", &answer) == PORTCAP_OK &&
                            (answer == 1) == infiniband;
                   })));
  return play("`portcap_fit_read_sink`", Asking(kMany, [=] {
                int access = 0;
                return portcap_fit_read_sink(context, 1, &access) == PORTCAP_OK && access != 0;
              }));
}

const bool kRegistered = Register("helper", Helpers);

}  // namespace
}  // namespace portcap::bench
