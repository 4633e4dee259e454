// The two sides of the traffic in recorded/, on librdmacm alone: a connection that is accepted and
// closed, one that is rejected, and a UD lookup unless the port is iWARP.
//
//   recorded_peer server|client ADDRESS roce|iwarp

#include <rdma/rdma_cma.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

void Check(bool done, const char* call) {
  if (done) return;
  std::perror(call);
  std::exit(1);
}

rdma_cm_id* Create(const char* host, rdma_port_space space, int flags) {
  const ibv_qp_type type = space == RDMA_PS_UDP ? IBV_QPT_UD : IBV_QPT_RC;
  const rdma_addrinfo hints{.ai_flags = flags, .ai_qp_type = type, .ai_port_space = space};
  rdma_addrinfo* address = nullptr;
  Check(rdma_getaddrinfo(host, "7471", &hints, &address) == 0, "rdma_getaddrinfo");
  ibv_qp_init_attr queues{.cap = {1, 1, 1, 1}, .qp_type = type};
  rdma_cm_id* id = nullptr;
  Check(rdma_create_ep(&id, address, nullptr, &queues) == 0, "rdma_create_ep");
  if (flags == RAI_PASSIVE) Check(rdma_listen(id, 1) == 0, "rdma_listen");
  return id;
}

rdma_conn_param Offer(std::string_view data, std::uint8_t incoming, std::uint8_t outgoing) {
  return {.private_data = data.data(),
          .private_data_len = static_cast<std::uint8_t>(data.size()),
          .responder_resources = incoming,
          .initiator_depth = outgoing,
          .flow_control = 1,
          .retry_count = 6,
          .rnr_retry_count = 4};
}

rdma_cm_id* NextRequest(rdma_cm_id* listener) {
  rdma_cm_id* id = nullptr;
  Check(rdma_get_request(listener, &id) == 0, "rdma_get_request");
  return id;
}

void Serve(const char* host, bool lookup) {
  rdma_cm_id* datagrams = lookup ? Create(host, RDMA_PS_UDP, RAI_PASSIVE) : nullptr;
  rdma_cm_id* connections = Create(host, RDMA_PS_TCP, RAI_PASSIVE);
  rdma_conn_param offer = Offer("welcome", 3, 2);

  rdma_cm_id* id = NextRequest(connections);
  Check(rdma_accept(id, &offer) == 0, "rdma_accept");
  rdma_cm_event* closed = nullptr;
  Check(rdma_get_cm_event(id->channel, &closed) == 0, "rdma_get_cm_event");
  rdma_ack_cm_event(closed);
  rdma_destroy_ep(id);

  Check(rdma_reject(NextRequest(connections), "busy", 4) == 0, "rdma_reject");
  // This never returns, since no event follows the answer to a lookup.
  if (lookup) rdma_accept(NextRequest(datagrams), &offer);
}

void Call(const char* host, bool lookup) {
  rdma_conn_param offer = Offer("hello", 5, 3);
  rdma_cm_id* id = Create(host, RDMA_PS_TCP, 0);
  Check(rdma_connect(id, &offer) == 0, "rdma_connect");
  Check(rdma_disconnect(id) == 0, "rdma_disconnect");

  Check(rdma_connect(Create(host, RDMA_PS_TCP, 0), &offer) != 0, "rdma_connect was not rejected");
  if (lookup) Check(rdma_connect(Create(host, RDMA_PS_UDP, 0), &offer) == 0, "rdma_connect");
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const auto play = std::string_view(argv[1]) == "server" ? Serve : Call;
  play(argv[2], std::string_view(argv[3]) == "roce");
}
