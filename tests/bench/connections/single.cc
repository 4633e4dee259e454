// One connection at a time, against a plain librdmacm client. Both call the same server.

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include "portcap/consumer/connect.h"
#include "portcap/consumer/listener.h"
#include "portcap/provider/domain.h"
#include "portcap/tests/bench/connections/rig.h"
#include "portcap/tests/bench/contest.h"

namespace portcap::bench {
namespace {

constexpr int kInATurn = 20;
constexpr int kDepth = 64;
constexpr int kTimeoutMs = 10'000;

Result<void> ServeOnce() {
  Listener listener = PORTCAP_TRY(Listener::Open(Peer()));
  while (true) {
    // A client that leaves at once may be gone before its connection is seen to be made.
    auto connection = PORTCAP_TRY(listener.AwaitRequest()).Accept();
    if (connection) PORTCAP_TRY(connection->AwaitDisconnect());
  }
}

Result<void> Await(int asked, rdma_event_channel* channel, rdma_cm_event_type wanted) {
  rdma_cm_event* event = nullptr;
  if (asked != 0 || rdma_get_cm_event(channel, &event) != 0) {
    return SystemError(std::string("get to ") + rdma_event_str(wanted), errno);
  }
  const rdma_cm_event_type type = event->event;
  rdma_ack_cm_event(event);
  if (type != wanted) return Wrong(std::string("librdmacm gave ") + rdma_event_str(type));
  return {};
}

// It makes what Connect makes: a PD, a completion channel, a CQ and a QP of the same depth, and on
// siw a region for the ProbeByte.
Result<void> ConnectPlainly(rdma_event_channel* channel, bool registers_byte) {
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP) != 0)
    return SystemError("make an id", errno);
  const Owned<rdma_cm_id> owned_id(id, rdma_destroy_id);
  sockaddr_in peer{
      AF_INET, htons(static_cast<std::uint16_t>(std::stoi(kPort))), {inet_addr(kAddress)}};
  PORTCAP_TRY(Await(rdma_resolve_addr(id, nullptr, reinterpret_cast<sockaddr*>(&peer), kTimeoutMs),
                    channel, RDMA_CM_EVENT_ADDR_RESOLVED));
  PORTCAP_TRY(Await(rdma_resolve_route(id, kTimeoutMs), channel, RDMA_CM_EVENT_ROUTE_RESOLVED));

  const Owned<ibv_pd> pd(ibv_alloc_pd(id->verbs), ibv_dealloc_pd);
  if (!pd) return SystemError("make a PD", errno);
  std::byte byte{};
  Owned<ibv_mr> region(nullptr, ibv_dereg_mr);
  if (registers_byte) {
    region.reset(ibv_reg_mr(pd.get(), &byte, 1, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ));
    if (!region) return SystemError("register a byte", errno);
  }
  const Owned<ibv_comp_channel> events(ibv_create_comp_channel(id->verbs),
                                       ibv_destroy_comp_channel);
  const Owned<ibv_cq> cq(ibv_create_cq(id->verbs, 2 * kDepth, nullptr, events.get(), 0),
                         ibv_destroy_cq);
  ibv_qp_init_attr queues{.send_cq = cq.get(),
                          .recv_cq = cq.get(),
                          .cap = {kDepth, kDepth, 1, 1},
                          .qp_type = IBV_QPT_RC};
  if (!cq || rdma_create_qp(id, pd.get(), &queues) != 0) return SystemError("make a QP", errno);
  const std::unique_ptr<rdma_cm_id, void (*)(rdma_cm_id*)> owned_qp(id, rdma_destroy_qp);
  rdma_conn_param offer{.responder_resources = 1, .initiator_depth = 1, .retry_count = 7};
  return Await(rdma_connect(id, &offer), channel, RDMA_CM_EVENT_ESTABLISHED);
}

Turn MillisecondsEach(std::function<Result<void>()> connect) {
  return [connect = std::move(connect)]() -> Result<double> {
    const Stopwatch watch;
    for (int i = 0; i < kInATurn; ++i) PORTCAP_TRY(connect());
    return watch.Microseconds() / 1000 / kInATurn;
  };
}

// librdmacm never closes a device, which then cannot be removed. So each gets a process.
Result<void> ConnectSinglyOn(const std::string& driver) {
  PORTCAP_TRY(UseDevice(driver));
  const Process server = PORTCAP_TRY(StartServer(Role("serve-single", 0)));
  const std::unique_ptr<rdma_event_channel, void (*)(rdma_event_channel*)> channel(
      rdma_create_event_channel(), rdma_destroy_event_channel);
  if (!channel) return SystemError("open a channel", errno);
  return Play(
      {.work = "One connection at a time, on " + driver,
       .unit = kCounted,
       .ours = MillisecondsEach([]() -> Result<void> {
         PORTCAP_TRY(Connect(Peer(), {.read_depths = {1, 1}, .queue_depth = kDepth}));
         return {};
       }),
       .peer = "librdmacm",
       .theirs = MillisecondsEach([&] { return ConnectPlainly(channel.get(), driver == "siw"); }),
       .target = 1 / 1.1,
       .turns = 9});
}  // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks): it misses an aggregate's destructor.

const bool kSingleRegistered = Register("single-rxe", [] { return ConnectSinglyOn("rxe"); }) &&
                               Register("single-siw", [] { return ConnectSinglyOn("siw"); }) &&
                               Register("serve-single", ServeOnce);

}  // namespace
}  // namespace portcap::bench
