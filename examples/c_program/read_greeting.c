/*
 * A plain librdmacm program, with portcap's C API for what differs between transports. The client
 * fetches the server's greeting by RDMA READ.
 *
 *   read_greeting serve|fetch ADDRESS PORT
 */

#include <errno.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "portcap/consumer/c/portcap.h"

enum { kTimeoutMs = 10000, kReadsWanted = 200 };

/* Sent as private data. Both ends are taken to have the same byte order. */
struct Offer {
  uint64_t address;
  uint32_t key;
};

static char greeting[64];

static void check(enum portcap_status status) {
  if (status == PORTCAP_OK) return;
  fprintf(stderr, "%s: %s\nremedy: %s\n", portcap_status_name(status), portcap_cause(),
          portcap_remedy());
  exit(1);
}

static void require(int succeeded, const struct rdma_cm_id* id) {
  if (!succeeded) check(portcap_explain_errno(id, errno));
}

/* The caller acknowledges it. */
static struct rdma_cm_event* await(struct rdma_cm_id* id, enum rdma_cm_event_type type) {
  for (;;) {
    struct rdma_cm_event* event = NULL;
    require(rdma_get_cm_event(id->channel, &event) == 0, id);
    if (event->event == type) return event;
    check(portcap_explain_event(event));
    rdma_ack_cm_event(event);
  }
}

static struct ibv_mr* prepare(struct rdma_cm_id* id, int access) {
  struct ibv_qp_init_attr shape = {
      .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = IBV_QPT_RC};
  require(rdma_create_qp(id, NULL, &shape) == 0, id);
  struct ibv_mr* region = ibv_reg_mr(id->pd, greeting, sizeof greeting, (unsigned)access);
  require(region != NULL, id);
  return region;
}

static void finish(struct rdma_cm_id* id, struct ibv_mr* region) {
  rdma_disconnect(id);
  rdma_destroy_qp(id);
  ibv_dereg_mr(region);
  rdma_destroy_id(id);
}

static void serve(struct rdma_cm_id* listener, struct sockaddr* address) {
  require(rdma_bind_addr(listener, address) == 0 && rdma_listen(listener, 1) == 0, listener);
  struct rdma_cm_event* request = await(listener, RDMA_CM_EVENT_CONNECT_REQUEST);
  struct rdma_cm_id* id = request->id;
  struct rdma_conn_param param = {.responder_resources = request->param.conn.responder_resources,
                                  .initiator_depth = request->param.conn.initiator_depth};
  rdma_ack_cm_event(request);

  struct portcap_port port;
  check(portcap_query_port(id->verbs, id->port_num, &port, sizeof port));
  snprintf(greeting, sizeof greeting, "hello over %s", port.protocol);
  struct ibv_mr* region = prepare(id, IBV_ACCESS_REMOTE_READ);
  struct Offer offer;
  memset(&offer, 0, sizeof offer);
  offer.address = (uintptr_t)greeting;
  offer.key = region->rkey;
  param.private_data = &offer;
  param.private_data_len = sizeof offer;
  check(portcap_fit_accept(id, &param));
  require(rdma_accept(id, &param) == 0, id);
  rdma_ack_cm_event(await(id, RDMA_CM_EVENT_DISCONNECTED));
  finish(id, region);
  rdma_destroy_id(listener);
}

static void fetch(struct rdma_cm_id* id, struct sockaddr* address) {
  struct portcap_path path;
  check(portcap_route(address, NULL, &path, sizeof path));
  printf("through %s/%d, on %s\n", path.device, path.port, path.netdev);
  require(rdma_resolve_addr(id, NULL, address, kTimeoutMs) == 0, id);
  rdma_ack_cm_event(await(id, RDMA_CM_EVENT_ADDR_RESOLVED));
  require(rdma_resolve_route(id, kTimeoutMs) == 0, id);
  rdma_ack_cm_event(await(id, RDMA_CM_EVENT_ROUTE_RESOLVED));

  /* Without these two, iWARP fails the READ, and most devices refuse so many reads. */
  int access = 0;
  struct rdma_conn_param param = {
      .initiator_depth = kReadsWanted, .responder_resources = kReadsWanted, .retry_count = 7};
  check(portcap_fit_read_sink(id->verbs, id->port_num, &access));
  check(portcap_fit_connect(id, &param));

  struct ibv_mr* region = prepare(id, access);
  require(rdma_connect(id, &param) == 0, id);
  struct rdma_cm_event* accepted = await(id, RDMA_CM_EVENT_ESTABLISHED);
  struct Offer offer;
  errno = EPROTO;
  require(accepted->param.conn.private_data_len >= sizeof offer, id);
  memcpy(&offer, accepted->param.conn.private_data, sizeof offer);
  rdma_ack_cm_event(accepted);

  struct ibv_wc done;
  require(rdma_post_read(id, NULL, greeting, sizeof greeting, region, IBV_SEND_SIGNALED,
                         offer.address, offer.key) == 0,
          id);
  require(rdma_get_send_comp(id, &done) == 1, id);
  if (done.status != IBV_WC_SUCCESS) {
    fprintf(stderr, "the READ failed: %s\n", ibv_wc_status_str(done.status));
    exit(1);
  }
  printf("%.*s\n", (int)sizeof greeting, greeting);
  finish(id, region);
}

int main(int argc, char** argv) {
  const int serving = argc == 4 && strcmp(argv[1], "serve") == 0;
  if (!serving && (argc != 4 || strcmp(argv[1], "fetch") != 0)) {
    fputs("usage: read_greeting serve|fetch ADDRESS PORT\n", stderr);
    return 2;
  }
  const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
  struct addrinfo* found = NULL;
  const int failure = getaddrinfo(argv[2], argv[3], &hints, &found);
  if (failure != 0) {
    fprintf(stderr, "%s port %s: %s\n", argv[2], argv[3], gai_strerror(failure));
    return 2;
  }
  struct rdma_event_channel* channel = rdma_create_event_channel();
  struct rdma_cm_id* id = NULL;
  require(channel != NULL && rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0, NULL);
  (serving ? serve : fetch)(id, found->ai_addr);
  rdma_destroy_event_channel(channel);
  freeaddrinfo(found);
  return 0;
}
